#pragma once

// The sums behind FETCH's two images, over a window of spectra that wraps round:
//
//     step[i][c]    = sum of (intensity - level[c]) over the spectra of step i
//     moving[c][j]  = step[j][c] + ... + step[j + bin - 1][c]
//     dm_time[d][b] = sum over c of moving[c][(place[d][c] + b * bin) mod length]        d, b < 256
//     spectrum[c][b]              = moving[c][(place[256][c] + b * bin) mod length]
//
// All is linear, so the window comes in pieces, each taken as zero outside itself, and memory does not grow with the
// sweep. A channel's moving sums are stored by j mod bin, which puts the 256 that a trial needs side by side.
// Both devices do the same float operations in the same order, and agree exactly.

#include <cstddef>
#include <functional>
#include <optional>

#include "kernels/spectra.hpp"

namespace hd::kernels {

/// DM trials, and bins in time.
inline constexpr int image_size = 256;

struct ImageWindow {
    int channels = 0;
    int step = 1;                   ///< spectra in a step
    int bin = 1;                    ///< steps in a bin; a power of two
    int bin_bits = 0;               ///< which power; nvcc accepts std::countr_zero in a kernel, but gets it wrong
    int length = 0;                 ///< steps in the window; at least image_size * bin
    const int* places = nullptr;    ///< [image_size + 1][channels]; steps, rising with d, less than twice round
    const float* levels = nullptr;  ///< [channels]; NaN leaves a channel out
};

struct ImagePiece {
    Spectra spectra;
    int skip = 0;    ///< spectra at the front that are not part of it
    int origin = 0;  ///< the spectrum at which its first step begins; may be less than `skip`
    int first = 0;   ///< that step's number in the window
    int steps = 0;
};

/// The moving sums that a piece touches, for each channel and value of j mod bin.
HD_BOTH int sums_per_phase(const ImageWindow& window, const ImagePiece& piece) {
    return (piece.steps + 2 * window.bin - 2) / window.bin;
}

/// Step `i` of a piece, for `Lanes` channels from `channel`.
template <int Lanes>
HD_BOTH void sum_step(const ImageWindow& window, const ImagePiece& piece, int i, int channel, float* out) {
    const int from = piece.origin + i * window.step;
    const int to = from + window.step < piece.spectra.samples ? from + window.step : piece.spectra.samples;
    float sums[Lanes] = {};
    for (int t = from > piece.skip ? from : piece.skip; t < to; ++t) {
        for (int lane = 0; lane < Lanes; ++lane) {
            const float value = intensity(piece.spectra, t, channel + lane) - window.levels[channel + lane];
            sums[lane] += std::abs(value) < 1e30F ? value : 0;
        }
    }
    for (int lane = 0; lane < Lanes; ++lane) out[lane] = sums[lane];
}

/// The moving sums that end in step `last` of a piece. `steps` is [step][stride], and `moving` is [lane][phase][sum].
template <int Lanes>
HD_BOTH void sum_bin(const ImageWindow& window, const ImagePiece& piece, const float* steps, std::ptrdiff_t stride,
                     int last, float* moving) {
    float sums[Lanes] = {};
    for (int i = last < window.bin ? 0 : last - window.bin + 1; i <= last && i < piece.steps; ++i) {
        for (int lane = 0; lane < Lanes; ++lane) sums[lane] += steps[i * stride + lane];
    }
    const std::ptrdiff_t row = sums_per_phase(window, piece);
    float* to = moving + (last & (window.bin - 1)) * row + last / window.bin;
    for (int lane = 0; lane < Lanes; ++lane) to[lane * row * window.bin] = sums[lane];
}

/// Adds a piece's share of one channel to bins [first, end) of a row that begins at `place`. out[0] is bin `first`.
HD_BOTH void add_to_bins(const ImageWindow& window, const ImagePiece& piece, int per_phase,
                         const float* __restrict__ moving, int place, int first, int end, float* __restrict__ out) {
    for (int turn = 0; turn < 2; ++turn) {
        const int last = place - turn * window.length - piece.first + window.bin - 1;
        const int sum = last >> window.bin_bits;
        const int from = first > -sum ? first : -sum;
        const int to = end < per_phase - sum ? end : per_phase - sum;
        const std::ptrdiff_t at = std::ptrdiff_t{last & (window.bin - 1)} * per_phase + sum;
        for (std::ptrdiff_t b = from; b < to; ++b) out[b - first] += moving[at + b];
    }
}

/// Gives the pieces of a window in turn, each valid until the next call, and then nothing.
using ImagePieces = std::function<std::optional<ImagePiece>()>;

}  // namespace hd::kernels

// Each fills `rows`, which is [image_size + channels][image_size]: dm_time, and then spectrum.
namespace hd::cpu {
void sum_images(const kernels::ImageWindow& window, const kernels::ImagePieces& next, float* rows);
}
namespace hd::gpu {
void sum_images(int index, const kernels::ImageWindow& window, const kernels::ImagePieces& next, float* rows);
}
