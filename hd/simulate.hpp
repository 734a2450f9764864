#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "hd/source.hpp"

namespace hd {

/// A Gaussian pulse, dispersed between and within channels, and averaged over each sample.
struct Pulse {
    double time_s = 0;  ///< its centre before scattering, in the highest channel; sample i spans [i, i + 1) * tsamp
    double dm = 0;
    double fwhm_s = 1e-3;  ///< before smearing and scattering
    /// Of the ideal matched filter in time and frequency, before quantising, counting any part outside the data.
    double snr = 20;
    double band_centre_mhz = 0;  ///< of a Gaussian spectrum; 0 is the middle of the band
    double band_fwhm_mhz = 0;    ///< 0 is a flat spectrum
    double scattering_s = 0;     ///< 1/e time of the tail in the middle of the band; it scales as f^-4
    double drift_mhz_per_s = 0;  ///< about band_centre_mhz; negative if lower frequencies come later; 0 is none
};

/// White Gaussian noise with pulses in it.
struct Simulation {
    int channels = 1024;
    double fch1 = 1581.8046875;  ///< centre of the first channel, MHz
    double foff = -0.390625;     ///< step to the next channel, MHz
    double tsamp = 64e-6;        ///< s
    double seconds = 10;         ///< rounded to the nearest sample
    /// 1, 2, 4, 8 and 16 bits are unsigned, with the mean in the middle of the range. A level is 0.996 sigma at 2 bits,
    /// 0.335 at 4, 1/16 at 8 and 1/256 at 16; what lies beyond the range is clipped and NaN becomes 0.
    /// 32 bits are floats of mean 0 and sigma 1, never clipped.
    int bits = 8;
    std::uint64_t seed = 1;
    Epoch start{.mjd = 60000};
    std::vector<Pulse> pulses{};
    /// If set, may change spectra [time][channel], in units of sigma and with the pulses in, before they are quantised.
    /// Several threads call it at once, on stretches cut anywhere: let it depend only on sample and channel numbers.
    std::function<void(std::int64_t first_sample, std::span<float> spectra)> alter{};
};

/// A source that computes its spectra when they are read, the same however the reads are cut. Throws ConfigError.
std::unique_ptr<Source> simulate(Simulation simulation);

/// Whether a writer waits until its file is on the disk, or leaves that to the system.
enum class Flush : bool { later, now };

/// Writes a SIGPROC filterbank, which appears at `path`, replacing any file there, only once it is whole.
/// Throws OutputError, also for a packing that SIGPROC cannot describe, such as one with scales.
void write_sigproc(const Source& source, const std::filesystem::path& path, Flush flush = Flush::now);

}  // namespace hd
