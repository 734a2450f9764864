// PRESTO's rfifind cuts an observation into intervals, and lists the bad channels of each from the lowest frequency up.

#include <algorithm>
#include <cmath>
#include <map>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/cursor.hpp"
#include "pipeline/input/masks/mask.hpp"

namespace hd::input {
namespace {

struct Layout {
    double mjd, interval_s, lowest_mhz, channel_mhz;
    std::int32_t channels, intervals, interval_samples;
};

Layout read_layout(const Header& header, std::string_view name, Cursor& cursor, std::size_t size) {
    cursor.take(2 * sizeof(double));  // the thresholds that it was made with
    const Layout layout{cursor.number<double>(),      cursor.number<double>(),       cursor.number<double>(),
                        cursor.number<double>(),      cursor.number<std::int32_t>(), cursor.number<std::int32_t>(),
                        cursor.number<std::int32_t>()};
    if (cursor.ran_out() || !(layout.mjd >= 0 && layout.mjd < 1e6) ||
        !(layout.interval_s > 1e-9 && layout.interval_s < 1e9) || layout.channels < 1 ||
        layout.channels > max_channels || layout.intervals < 1) {
        refuse(name, "this is neither an rfifind mask nor UTF-8 text. Give one of those.");
    }
    if (static_cast<std::size_t>(layout.intervals) > size / 4) {
        refuse(name, "this rfifind mask is too short for its {} intervals. Copy it again.", layout.intervals);
    }
    const double lowest = std::ranges::min(header.freq_mhz);
    if (layout.channels != header.channels() || !(std::abs(layout.lowest_mhz - lowest) <= header.channel_mhz)) {
        refuse(name,
               "this rfifind mask is for {} channels from {} MHz, but {} has {} from {} MHz. Make a mask of that file.",
               layout.channels, layout.lowest_mhz, header.file, header.channels(), lowest);
    }
    return layout;
}

/// Seconds from the start of the data to the start of the mask, which may have been made of a longer observation.
double mask_start_s(const Header& header, std::string_view name, const Layout& layout) {
    if (layout.mjd == 0 || header.start.mjd == 0) return 0;
    const double start = seconds_between(header.start, start_at(name, layout.mjd));
    if (start + layout.intervals * layout.interval_s <= 0 || (header.samples > 0 && start >= header.seconds())) {
        refuse(name,
               "this rfifind mask starts {:g} s from the start of {} and covers none of it. Make a mask of that "
               "file, or list the channels as text.",
               start, header.file);
    }
    return start;
}

}  // namespace

void add_rfifind(const Header& header, std::string_view name, std::string_view bytes, ChannelFlags& flags,
                 std::vector<MaskedRegion>& regions) {
    Cursor cursor(bytes);
    const Layout layout = read_layout(header, name, cursor, bytes.size());
    const auto next = [&](std::int32_t most) {
        const auto value = cursor.number<std::int32_t>();
        if (cursor.ran_out()) refuse(name, "this rfifind mask is cut short at byte {}. Copy it again.", bytes.size());
        if (value < 0 || value > most) {
            refuse(name, "this rfifind mask is damaged: {} at byte {} is not within 0 to {}.", value, cursor.at() - 4,
                   most);
        }
        return value;
    };
    const std::vector<int> channel_at = ascending_channels(header);
    for (auto count = next(layout.channels); count > 0; --count) flags[channel_at[next(layout.channels - 1)]] = true;
    std::vector<bool> whole(layout.intervals);
    for (auto count = next(layout.intervals); count > 0; --count) whole[next(layout.intervals - 1)] = true;
    std::vector<std::int32_t> counts(layout.intervals);
    for (auto& count : counts) count = next(layout.channels);

    const double start_s = mask_start_s(header, name, layout);
    const auto sample_at = [&](std::int32_t interval) -> std::int64_t {
        return std::llround(std::clamp((start_s + interval * layout.interval_s) / header.tsamp, 0.0, 0x1p62));
    };
    std::map<std::pair<int, int>, std::size_t> latest;  // the last region of each run of channels, which may grow
    const auto add = [&](std::int32_t interval, int first_channel, int end_channel) {
        const MaskedRegion region{sample_at(interval), sample_at(interval + 1), first_channel, end_channel};
        if (region.end_sample == region.first_sample || (header.samples > 0 && region.first_sample >= header.samples))
            return;
        const auto [entry, is_new] = latest.try_emplace({first_channel, end_channel});
        if (!is_new && regions[entry->second].end_sample == region.first_sample) {
            regions[entry->second].end_sample = region.end_sample;
        } else {
            entry->second = regions.size();
            regions.push_back(region);
        }
    };
    std::vector<int> bad;
    for (std::int32_t interval = 0; interval < layout.intervals; ++interval) {
        const bool all = counts[interval] == layout.channels;
        bad.resize(all ? 0 : counts[interval]);
        for (int& channel : bad) channel = channel_at[next(layout.channels - 1)];
        if (all || whole[interval]) {
            add(interval, 0, layout.channels);
            continue;
        }
        std::erase_if(bad, [&](int channel) { return flags[channel]; });
        std::ranges::sort(bad);
        for (std::size_t first = 0, last = 0; last < bad.size(); ++last) {
            if (last + 1 < bad.size() && bad[last + 1] <= bad[last] + 1) continue;
            add(interval, bad[first], bad[last] + 1);
            first = last + 1;
        }
    }
    if (cursor.at() != bytes.size()) {
        refuse(name, "this rfifind mask is damaged: it should end at byte {}, not {}.", cursor.at(), bytes.size());
    }
}

}  // namespace hd::input
