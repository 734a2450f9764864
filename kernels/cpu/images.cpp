// A few channels at a time go through all three sums of kernels/images.hpp, so that they stay in the cache.

#include "kernels/images.hpp"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/images.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int breadth = 32;
constexpr int ahead = 32;

/// Unless `Bits` is 0 the values are plain ones of that size, and the compiler drops all other unpacking.
template <int Lanes, int Bits>
HWY_NOINLINE void sum_steps(const ImageWindow window, ImagePiece piece, int channel, float* HWY_RESTRICT steps) {
    if constexpr (Bits != 0) {
        piece.spectra.packing = {.bits = Bits,
                                 .kind = Bits == 32 ? SampleKind::floating : SampleKind::unsigned_integer};
    }
    const Spectra& in = piece.spectra;
    for (int i = 0, fetched = 0; i < piece.steps; ++i) {
        // Spectra lie too far apart for the processor to see them coming.
        for (const int end = std::min(piece.origin + (i + 1) * window.step + ahead, in.samples); fetched < end;
             ++fetched) {
            __builtin_prefetch(in.data + (in.index(fetched, 0) + channel) * in.packing.bits / 8, 0, 2);
        }
        sum_step<Lanes>(window, piece, i, channel, steps + std::ptrdiff_t{i} * Lanes);
    }
}

void sum_broad_steps(const ImageWindow& window, const ImagePiece& piece, int channel, float* steps) {
    const Packing& packing = piece.spectra.packing;
    if (packing == Packing{.bits = 2}) return sum_steps<breadth, 2>(window, piece, channel, steps);
    if (packing == Packing{.bits = 8}) return sum_steps<breadth, 8>(window, piece, channel, steps);
    if (packing == Packing{.bits = 16}) return sum_steps<breadth, 16>(window, piece, channel, steps);
    if (packing == Packing{.bits = 32, .kind = SampleKind::floating}) {
        return sum_steps<breadth, 32>(window, piece, channel, steps);
    }
    sum_steps<breadth, 0>(window, piece, channel, steps);
}

/// Whether any trial reads any of these channels in this piece. About half of a window is never read.
bool is_needed(const ImageWindow& window, const ImagePiece& piece, int first, int end) {
    const int* highest = window.places + std::ptrdiff_t{image_size - 1} * window.channels;
    const int from = *std::min_element(window.places + first, window.places + end);
    const int to = *std::max_element(highest + first, highest + end) + image_size * window.bin;
    return (piece.first < to && piece.first + piece.steps > from) || piece.first + window.length < to;
}

template <int Lanes>
void add_channels(const ImageWindow window, const ImagePiece piece, int first, float* scratch, float* rows) {
    if (!is_needed(window, piece, first, first + Lanes)) return;
    const int per_phase = sums_per_phase(window, piece);
    const std::ptrdiff_t per_channel = std::ptrdiff_t{per_phase} * window.bin;
    float* steps = scratch;
    float* moving = scratch + per_channel * Lanes;
    if constexpr (Lanes == breadth) {
        sum_broad_steps(window, piece, first, steps);
    } else {
        sum_steps<Lanes, 0>(window, piece, first, steps);
    }
    for (int last = 0; last < per_channel; ++last) sum_bin<Lanes>(window, piece, steps, Lanes, last, moving);
    for (std::ptrdiff_t trial = 0; trial <= image_size; ++trial) {
        for (int lane = 0; lane < Lanes; ++lane) {
            const std::ptrdiff_t row = trial < image_size ? trial : image_size + first + lane;
            add_to_bins(window, piece, per_phase, moving + lane * per_channel,
                        window.places[trial * window.channels + first + lane], 0, image_size, rows + row * image_size);
        }
    }
}

void add_piece(const ImageWindow& window, const ImagePiece& piece, std::vector<float>& scratch, float* rows) {
    scratch.resize(std::size_t{2} * breadth * sums_per_phase(window, piece) * window.bin);
    int channel = 0;
    for (; channel + breadth <= window.channels; channel += breadth) {
        add_channels<breadth>(window, piece, channel, scratch.data(), rows);
    }
    for (; channel < window.channels; ++channel) add_channels<1>(window, piece, channel, scratch.data(), rows);
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {
HWY_EXPORT(add_piece);

namespace {
auto best_add_piece() { return HWY_DYNAMIC_POINTER(add_piece); }
}  // namespace
}  // namespace hd::kernels::cpu

void hd::cpu::sum_images(const kernels::ImageWindow& window, const kernels::ImagePieces& next, float* rows) {
    std::fill_n(rows, static_cast<std::size_t>(kernels::image_size + window.channels) * kernels::image_size, 0.0F);
    std::vector<float> scratch;
    while (const auto piece = next()) kernels::cpu::best_add_piece()(window, *piece, scratch, rows);
}
#endif
