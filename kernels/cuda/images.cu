// The three sums of kernels/images.hpp, with a thread for each value. Each host thread has a stream of its own, so
// one candidate's copies overlap the others' sums.

#include <array>
#include <atomic>
#include <mutex>

#include "kernels/cuda/executor.cuh"
#include "kernels/images.hpp"

namespace hd::gpu {
namespace {

using kernels::image_size;
using kernels::ImagePiece;
using kernels::ImageWindow;

constexpr int threads = 128;
constexpr const char* doing = "making FETCH's images";

// In these two, blockIdx.x counts steps and the threads lie along the channels.

__global__ void sum_steps(ImageWindow window, ImagePiece piece, float* steps) {
    const auto channel = static_cast<int>(blockIdx.y * threads + threadIdx.x);
    if (channel >= window.channels) return;
    kernels::sum_step<1>(window, piece, static_cast<int>(blockIdx.x), channel,
                         steps + std::size_t{blockIdx.x} * window.channels + channel);
}

__global__ void sum_bins(ImageWindow window, ImagePiece piece, const float* steps, float* moving) {
    const auto channel = static_cast<int>(blockIdx.y * threads + threadIdx.x);
    if (channel >= window.channels) return;
    kernels::sum_bin<1>(window, piece, steps + channel, window.channels, static_cast<int>(blockIdx.x),
                        moving + std::size_t{gridDim.x} * channel);
}

/// A block for each row, and a thread for each bin.
__global__ void add_to_rows(ImageWindow window, ImagePiece piece, const float* moving, float* rows) {
    const auto row = static_cast<int>(blockIdx.x);
    const auto bin = static_cast<int>(threadIdx.x);
    const bool is_trial = row < image_size;
    const int* places = window.places + std::ptrdiff_t{is_trial ? row : image_size} * window.channels;
    const int per_phase = kernels::sums_per_phase(window, piece);
    const int end = is_trial ? window.channels : row - image_size + 1;
    float* out = rows + std::ptrdiff_t{row} * image_size + bin;
    float sum = *out;
    for (int channel = is_trial ? 0 : row - image_size; channel < end; ++channel) {
        kernels::add_to_bins(window, piece, per_phase, moving + std::ptrdiff_t{channel} * per_phase * window.bin,
                             places[channel], bin, bin + 1, &sum);
    }
    *out = sum;
}

template <class T>
Executor::Array<T> moved(Executor& exec, const T*& values, std::size_t count) {
    auto copy = exec.array<T>(count);
    exec.copy(copy.get(), values, count);
    values = copy.get();
    return copy;
}

void add_piece(Executor& exec, const ImageWindow& window, ImagePiece piece, float* rows) {
    kernels::Spectra& in = piece.spectra;
    const Packing& packing = in.packing;
    const std::size_t channels = window.channels;
    const std::size_t scale_rows =
        packing.row_samples == 0 ? 0 : kernels::divide_up(in.row_phase + in.samples, packing.row_samples);
    const auto data = moved(exec, in.data, packing.bytes(in.samples, in.channels));
    const auto scales = moved(exec, in.scales, scale_rows * 2 * packing.summed * channels);
    const int sums = kernels::sums_per_phase(window, piece) * window.bin;
    const auto steps = exec.array<float>(channels * piece.steps);
    const auto moving = exec.array<float>(channels * sums);
    const int groups = kernels::divide_up(window.channels, threads);
    sum_steps<<<dim3(piece.steps, groups), threads, 0, exec.stream()>>>(window, piece, steps.get());
    sum_bins<<<dim3(sums, groups), threads, 0, exec.stream()>>>(window, piece, steps.get(), moving.get());
    add_to_rows<<<image_size + window.channels, image_size, 0, exec.stream()>>>(window, piece, moving.get(), rows);
    check(cudaGetLastError(), doing);
}

}  // namespace

void sum_images(int index, const ImageWindow& window, const kernels::ImagePieces& next, float* rows) {
    // A candidate takes up to 300 MB, so only a few may be on the GPU at once, however many cores there are.
    static std::array<std::mutex, 8> turns;
    static std::atomic<std::size_t> calls;
    const std::scoped_lock turn(turns[calls++ % turns.size()]);
    Executor exec(index);
    ImageWindow there = window;
    const std::size_t channels = window.channels;
    const auto places = moved(exec, there.places, (image_size + 1) * channels);
    const auto levels = moved(exec, there.levels, channels);
    const std::size_t count = (image_size + channels) * image_size;
    const auto sums = exec.array<float>(count);
    check(cudaMemsetAsync(sums.get(), 0, count * sizeof(float), exec.stream()), doing);
    while (const auto piece = next()) add_piece(exec, there, *piece, sums.get());
    exec.copy(rows, sums.get(), count);
}

}  // namespace hd::gpu
