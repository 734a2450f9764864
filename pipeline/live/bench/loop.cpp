#include "pipeline/live/bench/loop.hpp"

#include <tbb/parallel_for.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "hd/error.hpp"
#include "pipeline/input/files/channel_range.hpp"

namespace hd::bench {

std::span<const Setup> setups() {
    static constexpr std::array table = std::to_array<Setup>({
        {"htru", 1024, 1182, 1582, 64e-6, 2000, 300},
        {"meerkat", 4096, 856, 1712, 306.24e-6, 3000, 300},
        {"fast", 4096, 1000, 1500, 49.152e-6, 3000, 60},
        {"chime", 16384, 400, 800, 983.04e-6, 3000, 300},
        {"askap", 336, 1128, 1464, 1.26647e-3, 3000, 3600},
        {"lofar", 2592, 119, 151, 491.52e-6, 500, 900},
    });
    return table;
}

Simulation pretend_sky(const Setup& setup, int bits) {
    const double step = (setup.high_mhz - setup.low_mhz) / setup.channels;
    const double sweep = delay_per_dm(setup.low_mhz, setup.high_mhz);
    constexpr double values = 4e8;
    Simulation sky{.channels = setup.channels,
                   .fch1 = setup.high_mhz - step / 2,
                   .foff = -step,
                   .tsamp = setup.tsamp,
                   .seconds = std::min(values / setup.channels * setup.tsamp, setup.seconds),
                   .bits = bits};
    std::mt19937_64 random(sky.seed);
    std::uniform_real_distribution<double> share;
    constexpr double spacing_s = 1.5;
    for (int i = 1; i * spacing_s < sky.seconds - 1; ++i) {
        // No sweep runs off the end, where the loop would cut it.
        const double dm_max = std::min(setup.dm_max, (sky.seconds - i * spacing_s - 0.5) / sweep);
        sky.pulses.push_back({.time_s = i * spacing_s,
                              .dm = dm_max * (0.03 + 0.95 * share(random)),
                              .fwhm_s = setup.tsamp * std::pow(0.02 / setup.tsamp, share(random)),
                              .snr = 8 * std::pow(5, share(random))});
    }
    return sky;
}

Loop::Loop(const Source& source, std::int64_t most_bytes, double seconds)
    : header_(source.header()), packing_(source.packing()), unit_(std::lcm(8, std::max(packing_.row_samples, 1))) {
    const int channels = header_.channels();
    held_ = std::min(header_.samples / unit_, std::max<std::int64_t>(most_bytes / packing_.bytes(unit_, channels), 1)) *
            unit_;
    if (held_ == 0) throw InputError(header_.file + " is too short to time a search with. Name a longer file.");
    header_.samples = std::llround(seconds / header_.tsamp);
    data_.resize(packing_.bytes(held_, channels));
    tbb::parallel_for(tbb::blocked_range<std::int64_t>(0, held_ / 8, 256), [&](const auto& eights) {
        source.read(8 * eights.begin(), 8 * (eights.end() - eights.begin()),
                    &data_[packing_.bytes(8 * eights.begin(), channels)]);
    });
    const std::size_t size = std::size_t{1} * packing_.summed * channels;
    for (std::int64_t row = 0; packing_.row_samples > 0 && row < held_ / packing_.row_samples; ++row) {
        scales_.resize(scales_.size() + 2 * size);
        const auto both = std::span(scales_).last(2 * size);
        source.read_scales(row, both.first(size), both.last(size));
    }
}

void Loop::read(std::int64_t first, std::int64_t count, std::byte* out) const {
    const int channels = header_.channels();
    for (std::int64_t done = 0; done < count;) {
        const std::int64_t from = (first + done) % held_;
        const std::int64_t run = std::min(count - done, held_ - from);
        std::memcpy(out + packing_.bytes(done, channels), &data_[packing_.bytes(from, channels)],
                    packing_.bytes(run, channels));
        done += run;
    }
}

void Loop::read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                         std::byte* out) const {
    const input::ChannelRange range(*this, first_channel, channels);
    for (std::int64_t done = 0, run = 0; done < count; done += run) {
        const std::int64_t from = (first + done) % held_;
        run = std::min(count - done, held_ - from);
        out = range.copy(&data_[packing_.bytes(from, header_.channels())], run, out);
    }
}

void Loop::read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const {
    const auto both = std::span(scales_).subspan(row % (held_ / packing_.row_samples) * 2 * scale.size());
    std::ranges::copy(both.first(scale.size()), scale.begin());
    std::ranges::copy(both.subspan(scale.size(), offset.size()), offset.begin());
}

std::int64_t Loop::skip(double share) const {
    return static_cast<std::int64_t>(share * static_cast<double>(held_)) / unit_ * unit_;
}

}  // namespace hd::bench
