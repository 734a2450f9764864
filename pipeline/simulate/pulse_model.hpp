#pragma once

#include <cstdint>
#include <span>

#include "hd/header.hpp"
#include "hd/simulate.hpp"

namespace hd {

/// A pulse as a filterbank records it, in units of the noise of one sample of one channel.
/// It is computed where it is asked for, so its memory does not depend on its size. Any thread may use it.
class PulseModel {
public:
    /// `header` must outlive the model. Throws ConfigError.
    PulseModel(const Header& header, const Pulse& pulse);

    /// Adds the part that falls in `spectra`, [time][channel], which begin at sample `first`.
    void add(std::int64_t first, std::span<float> spectra) const;

private:
    struct Profile;
    [[nodiscard]] Profile profile(double freq_mhz) const;
    [[nodiscard]] double spectrum(double freq_mhz) const;

    const Header* header_;
    Pulse pulse_;
    double top_mhz_ = 0;
    double middle_mhz_ = 0;
    double sigma_ = 0;         ///< samples
    std::int64_t stride_ = 1;  ///< samples between exact values; a wide pulse is straight in between
    std::int64_t first_ = 0;   ///< with end_, the samples that any channel touches
    std::int64_t end_ = 0;
    double amplitude_ = 0;
};

}  // namespace hd
