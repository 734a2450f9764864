#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "hd/simulate.hpp"
#include "hd/source.hpp"

namespace hd::bench {

/// A kind of observation to time.
struct Setup {
    std::string_view name;
    int channels;
    double low_mhz, high_mhz, tsamp, dm_max, seconds;
};

std::span<const Setup> setups();

/// A stretch of the set-up's noise with two pulses in three seconds, up to 20 ms wide and of S/N 8 to 40.
Simulation pretend_sky(const Setup& setup, int bits);

/// Spectra held in memory, and repeated for as long as they are wanted.
class Loop : public Source {
public:
    /// Takes the first `most_bytes` of `source`, and presents `seconds` of them.
    Loop(const Source& source, std::int64_t most_bytes, double seconds);

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return packing_; }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override;
    void read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                       std::byte* out) const override;
    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override;

    /// Spectra that a reader may skip and still begin on a byte and a row, about `share` of those held.
    [[nodiscard]] std::int64_t skip(double share) const;

private:
    Header header_;
    Packing packing_;
    std::int64_t unit_, held_;
    std::vector<std::byte> data_;
    std::vector<float> scales_;  ///< [row][scale, offset]
};

}  // namespace hd::bench
