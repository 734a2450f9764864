#include "pipeline/search/measure/cutter.hpp"

#include <tbb/parallel_for_each.h>

#include <algorithm>

#include "pipeline/search/condition/raw_spectra.hpp"

namespace hd {
namespace {

/// The mean and the standard deviation of the values that are numbers and not loud.
std::pair<float, float> noise_of(std::span<const float> values) {
    double mean = 0;
    double sigma = HUGE_VAL;
    for (int round = 0; round < 4; ++round) {
        double sum = 0;
        double squares = 0;
        int count = 0;
        for (const float value : values) {
            if (!(std::abs(value - mean) < loud_sigmas * sigma)) continue;
            sum += value - mean;
            squares += kernels::square(value - mean);
            ++count;
        }
        if (count < kernels::strip_samples) return {0, 0};
        mean += sum / count;
        sigma = std::sqrt(std::max(squares / count - kernels::square(sum / count), 0.0));
    }
    return {mean, sigma};
}

}  // namespace

int Cutter::add(const Frame& frame, const Data& data) {
    const bool on_host = data.host.has(frame.level);
    const PyramidLevel& level = on_host ? data.host[frame.level] : data.pyramid[frame.level];
    const std::int64_t from = frame.valid_first;
    const std::int64_t valid = std::max<std::int64_t>(frame.valid_end - from, 0);
    const auto first = static_cast<int>(std::clamp<std::int64_t>(frame.first - from, -(1 << 30), 1 << 29));
    const kernels::Cut cut{
        .layout = band_.layout(),
        .in = level.channels.from(from),
        .tables = level.tables.from(from),
        .slope = frame.dm / frame.bin_s,
        .first_channel = frame.first_channel,
        .end_channel = frame.end_channel,
        .per = frame.per,
        .first = first,
        .bins = frame.bins,
        .valid = static_cast<int>(valid),
        .oldest = static_cast<int>(std::clamp<std::int64_t>(frame.oldest - from, -(1 << 30), 1 << 29)),
        .kept_slope = frame.kept_slope,
        .out = cells_.at(on_host ? 1 : 0),
        .projects = frame.projects ? 1 : 0,
        .weighs = frame.weighs};
    cells_.at(on_host ? 1 : 0) = cut.end();
    ordered_.push_back({cut, frame.level, on_host});
    return static_cast<int>(ordered_.size()) - 1;
}

void Cutter::fetch(const Data& data) {
    std::vector<kernels::Cut> cuts;
    for (const Ordered& one : ordered_) {
        if (!one.on_host) cuts.push_back(one.cut);
    }
    if (cells_[0] > 0) device_sums_ = data.backend.cut(cuts, delay_);
    if (cells_[1] == 0) return;
    host_sums_.resize(std::max<std::size_t>(host_sums_.size(), cells_[1]));
    tbb::parallel_for_each(ordered_, [&](const Ordered& one) {
        if (one.on_host) data.host.cut(one.cut, one.level, *data.stretch.source, host_sums_.data());
    });
}

std::span<const kernels::CutSums> Cutter::operator[](int picture) const {
    const auto& [cut, level, on_host] = ordered_[picture];
    return (on_host ? std::span<const kernels::CutSums>(host_sums_) : device_sums_)
        .subspan(cut.out, cut.end() - cut.out);
}

void Cutter::clear() {
    ordered_.clear();
    cells_ = {};
}

std::vector<kernels::CutSums> cut_from_source(const Frame& frame, const Stretch& stretch, const Band& band,
                                              const std::vector<bool>& use) {
    std::vector<kernels::CutSums> sums(static_cast<std::size_t>(frame.rows()) * frame.bins);
    const kernels::Cut cut{.slope = frame.dm / frame.bin_s};
    const std::int64_t bin = std::int64_t{1} << frame.level;
    const std::int64_t valid_first = std::max(frame.valid_first, kernels::divide_up(stretch.first, bin));
    const std::int64_t valid_end = std::min(frame.valid_end, stretch.end / bin);
    // The noise is judged on a longer stretch than the picture's, which ends with it.
    const int length = std::max(frame.bins, noise_bins);
    const auto end_of = [&](int row) { return frame.first + cut.start(band.delay[row]) + frame.bins; };

    // A bounded piece of the sweep is read at a time.
    const std::int64_t piece =
        std::max<std::int64_t>((16 << 20) / stretch.source->packing().bytes(bin, band.rows()), 1);
    RawSpectra spectra;
    const int first_row = band.coarse[frame.first_channel].first;
    const int end_row = band.coarse[frame.end_channel - 1].end;
    std::vector<float> values(static_cast<std::size_t>(end_row - first_row) * length, NAN);
    const auto [earliest, latest] = std::minmax({end_of(first_row), end_of(end_row - 1)});
    for (std::int64_t from = std::max(earliest - length, valid_first); from < std::min(latest, valid_end);
         from += piece) {
        const std::int64_t to = std::min({from + piece, latest, valid_end});
        spectra.read(*stretch.source, from * bin, to * bin);
        for (int row = first_row; row < end_row; ++row) {
            const std::int64_t start = end_of(row) - length;
            for (std::int64_t i = std::max(start, from); i < std::min(start + length, to); ++i) {
                float sum = 0;
                for (std::int64_t t = i * bin; t < (i + 1) * bin; ++t) sum += spectra.at(t, band.channel[row]);
                values[static_cast<std::size_t>(row - first_row) * length + (i - start)] = sum;
            }
        }
    }
    for (int row = first_row; row < end_row; ++row) {
        const auto own = std::span(values).subspan(static_cast<std::size_t>(row - first_row) * length, length);
        const auto [mean, sigma] = noise_of(own);
        if (!(sigma > 0) || !use[row / band.per_coarse]) continue;
        kernels::CutSums* out =
            &sums[static_cast<std::size_t>((row / band.per_coarse - frame.first_channel) / frame.per) * frame.bins];
        for (const float value : own.last(frame.bins)) {
            if (std::isfinite(value)) {
                const float counts = (value - mean) / sigma * kernels::channel_sigma * (1 << kernels::offset_bits);
                *out = {out->plain + counts, out->count + 1, out->clean + counts * kernels::full_weight,
                        out->weight + kernels::full_weight};
            }
            ++out;
        }
    }
    return sums;
}

}  // namespace hd
