#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "hd/header.hpp"
#include "hd/simulate.hpp"

namespace hd {

/// When a pulse's centre reaches `freq_mhz`, before scattering, in data whose channels go from `bottom_mhz` to
/// `top_mhz`.
double arrival_s(const Pulse& pulse, double freq_mhz, double bottom_mhz, double top_mhz);

/// The time that dispersion takes to cross a channel.
double smear_s(double dm, double freq_mhz, double channel_mhz);

/// A pulse as a filterbank records it, in units of the noise of one sample of one channel.
/// It is computed where it is asked for, so its memory does not depend on its size. Any thread may use it.
class PulseModel {
public:
    /// `header` must outlive the model. Throws ConfigError.
    PulseModel(const Header& header, const Pulse& pulse);

    /// With end(), the samples that any channel touches.
    [[nodiscard]] std::int64_t first() const { return first_; }
    [[nodiscard]] std::int64_t end() const { return end_; }

    /// Takes one channel's values, which begin at sample `from`.
    using Visitor = std::function<void(int channel, std::int64_t from, std::span<const float> values)>;
    /// Visits the part that falls in samples [first, end), once for each channel that has any.
    void visit(std::int64_t first, std::int64_t end, const Visitor& visitor) const;

    /// Adds the part that falls in `spectra`, [time][channel], which begin at sample `first`.
    void add(std::int64_t first, std::span<float> spectra) const;

private:
    struct Profile;
    [[nodiscard]] Profile profile(double freq_mhz) const;
    [[nodiscard]] double spectrum(double freq_mhz) const;

    const Header* header_;
    Pulse pulse_;
    double top_mhz_ = 0;
    double bottom_mhz_ = 0;
    double middle_mhz_ = 0;
    double sigma_ = 0;         ///< samples
    std::int64_t stride_ = 1;  ///< samples between exact values; a wide pulse is straight in between
    std::int64_t first_ = 0;
    std::int64_t end_ = 0;
    double amplitude_ = 0;
};

}  // namespace hd
