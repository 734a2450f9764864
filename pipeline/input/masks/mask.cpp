#include "pipeline/input/masks/mask.hpp"

#include <algorithm>
#include <numeric>

#include "pipeline/base/io/file.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/input/files/checks.hpp"

namespace hd::input {

std::vector<int> ascending_channels(const Header& header) {
    std::vector<int> order(header.channels());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int channel) { return header.freq_mhz[channel]; });
    return order;
}

std::vector<MaskedRegion> flagged_runs(const ChannelFlags& flags) {
    std::vector<MaskedRegion> runs;
    for (int c = 0; c < std::ssize(flags); ++c) {
        if (!flags[c]) continue;
        if (c == 0 || !flags[c - 1]) runs.push_back({.first_channel = c});
        runs.back().end_channel = c + 1;
    }
    return runs;
}

}  // namespace hd::input

namespace hd {

std::vector<MaskedRegion> user_mask(const Header& header, std::span<const std::string> zap,
                                    std::span<const std::string> mask_files) {
    constexpr std::int64_t max_mask_bytes = 1 << 30;
    input::ChannelFlags flags(header.channels());
    std::vector<MaskedRegion> regions;
    for (const std::string& text : zap) input::flag_zapped(header, text, flags);
    for (const std::string& name : mask_files) {
        if (const std::string_view path = mask_path(name); path.size() < name.size()) {
            input::flag_listed(header, std::string(path), name.substr(0, name.find(':')), flags);
            continue;
        }
        const input::File file(name);
        if (file.size() > max_mask_bytes) {
            input::refuse(name, "{} bytes is over a mask's limit of {}. Is this a data file?", file.size(),
                          max_mask_bytes);
        }
        // An rfifind mask has no signature, but its header always has zero bytes, and text has none.
        if (file.head(64).find('\0') == std::string::npos) {
            input::flag_listed(header, name, "", flags);
        } else {
            input::add_rfifind(header, name, file.head(max_mask_bytes), flags, regions);
        }
    }
    std::ranges::copy(input::flagged_runs(flags), std::back_inserter(regions));
    std::ranges::stable_sort(regions, {},
                             [](const MaskedRegion& r) { return std::pair(r.first_sample, r.first_channel); });
    return regions;
}

}  // namespace hd
