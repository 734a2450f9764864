// The constants of measuring. Those of cleaning, which it shares, are in kernels/significance.hpp.
#pragma once

#include <cmath>

#include "kernels/rows.hpp"
#include "kernels/significance.hpp"

namespace hd {

using kernels::loud_sigmas;
using kernels::real_sigmas;

/// The bins of a picture. The pulse is half a tile to a tile wide in it, so it holds the wings, a tail and a baseline.
inline constexpr int picture_bins = 16 * kernels::tile_samples;
/// The bins of the series on which the noise is measured: some hundred widths, which tell it to 7 %.
inline constexpr int noise_bins = 4 * picture_bins;
/// s. Data are used up to this long, and two widths, after the end of a hit's sweep. A stream's triggers wait for them.
inline constexpr double ahead_s = 0.12;
/// A measurement moves to a new picture at most this often, which bounds its cost.
inline constexpr int most_moves = 10;
/// A boxcar has 93 % of a pulse's S/N, less its steps. Below this share of the threshold, no fit could reach that.
inline constexpr float boxcar_share = 0.86F;
/// What a further parameter (a band, a tail, no smearing) must add to the squared S/N. Chance does so once in 200
/// times.
inline constexpr float parameter_price = 8;
/// By this a sub-band must clear the threshold, so that all of them give no more false candidates than the full band.
inline constexpr float sub_band_margin = 0.6F;
/// A coarse channel may have this many times the signal of the median one near it. Scintillation does so once in 250.
inline constexpr float scintillation_ratio = 8;
/// Data count as free of interference while cleaning weighs down less of them than this, a few times what noise costs.
inline constexpr float quiet_share = 0.006F;
/// From this S/N to twice it, a pulse's noise becomes that from one width to the next, which other pulses leave alone.
/// A fainter one must stand out from all that varies.
inline constexpr float certain_snr = 11;
/// The error of a fitted pulse's model: in each coarse channel, as a share of its peak there; and the factor by which
/// its wings may be wider in variance. Both are seen in the residuals of real bursts.
inline constexpr float model_doubt = 0.4F;
inline constexpr float wing_variance = 2.5F;
/// A burst that fills part of the band may drift through it by this many widths, which passes for dispersion.
inline constexpr float drift_widths = 1.5F;

/// The best boxcar for a Gaussian is this many sigma wide.
inline constexpr double boxcar_sigmas = 2.8;

/// How much to believe of an estimate that is `sigmas` from what was expected: all if it is real, none if it is noise.
inline float trust_in(float sigmas) {
    return kernels::bounded((std::abs(sigmas) - real_sigmas + 1) / 1.5F, 0.0F, 1.0F);
}

}  // namespace hd
