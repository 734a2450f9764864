#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "hd/source.hpp"

namespace hd::inject {

/// With this many bits or fewer, a pulse is added to the noise that the digitiser saw, not to the levels.
inline constexpr int coarse_bits = 2;

/// The noise of one product in one channel.
struct ColumnNoise {
    static constexpr int levels = 1 << coarse_bits;

    /// Finely digitised data: the intensity to add for each sigma of the channel's total intensity.
    float intensity = 0;
    /// Coarse data: the share of values under each level, and the digitiser's threshold for it in sigmas.
    std::array<float, levels + 1> below{};
    std::array<float, levels> threshold{};
};

/// Measures the noise of a source in windows of about a second, each when it is first asked for. The windows are tied
/// to sample numbers, and only the latest are kept. Any thread may use it.
class NoiseMap {
public:
    /// `source` must outlive the map.
    explicit NoiseMap(const Source& source);

    [[nodiscard]] std::int64_t window_samples() const { return window_samples_; }

    /// [product][channel]
    [[nodiscard]] std::shared_ptr<const std::vector<ColumnNoise>> window(std::int64_t number) const;

private:
    struct Entry {
        std::once_flag measured;
        std::vector<ColumnNoise> columns;
    };

    const Source& source_;
    std::int64_t window_samples_;
    mutable std::mutex mutex_;
    mutable std::map<std::int64_t, std::shared_ptr<Entry>> entries_;
};

}  // namespace hd::inject
