// The loops over probes by which the noise is learnt. Vectors run along the coarse channels, and every instruction set
// gives the same results. Spans and pointers are [probe].
#pragma once

#include <span>

#include "kernels/probing.hpp"

namespace hd::kernels::cpu {

/// A value for each coarse channel, and zeros after them.
using Spectrum = NoiseModel::Spectrum;

/// Gives a probe in units of white noise; that less the median of its neighbours; and the root of its live share.
void unpack_probe(const CoarseLayout& layout, const Probing::Value* probe, Spectrum& levels, Spectrum& excesses,
                  Spectrum& roots);

/// The number of probes whose absolute value exceeds `limit`, in each channel.
Spectrum count_above(std::span<const Spectrum> probes, float limit);
Spectrum sum_probes(std::span<const Spectrum> probes);

/// Sets `out` to the levels, less those excesses that are beyond their limits, times the factors; and `norms` to the
/// sums of their squares. Returns the number of excesses that were beyond.
int clip_probes(std::span<const Spectrum> levels, const Spectrum* excesses, const Spectrum& limits,
                const Spectrum& factors, Spectrum* out, float* norms);

/// Each probe's product with `direction`.
void project_probes(std::span<const Spectrum> probes, const Spectrum& direction, float* amplitudes);
/// The sum of the probes, each times its weight and its product with `direction`.
Spectrum correlate_probes(std::span<const Spectrum> probes, const float* weights, const Spectrum& direction);
/// Takes each probe's multiple of `direction` off it, and sets `norms` to the sums of the squares that are left.
void subtract_direction(std::span<Spectrum> probes, const Spectrum& direction, const float* amplitudes, float* norms);
void scale_probes(std::span<Spectrum> probes, const Spectrum& factors);

}  // namespace hd::kernels::cpu
