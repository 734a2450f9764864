#include "pipeline/live/bench/limits.hpp"

#include <tbb/parallel_for.h>

#include <cstring>

#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/device/choice.hpp"
#include "pipeline/search/device/memory.hpp"

namespace hd::bench {
namespace {

/// The best rate of several tries, each of which does `amount`.
template <class Work>
double rate_of(double amount, const Work& work) {
    double best = 0;
    for (int i = 0; i < 5; ++i) {
        double seconds = 0;
        {
            const Stopwatch stopwatch(seconds);
            work();
        }
        best = std::max(best, amount / seconds);
    }
    return best;
}

double read_rate(kernels::Backend& backend, std::byte* to, int threads) {
    constexpr std::size_t portion = 2 << 20;
    constexpr int portions = 32;
    const std::vector<std::byte> from(portion * portions * threads, std::byte{1});
    std::vector<std::unique_ptr<kernels::Uploader>> uploaders(threads);
    for (auto& uploader : uploaders) uploader = backend.uploader(portion);
    return rate_of(static_cast<double>(from.size()), [&] {
        tbb::parallel_for(0, threads, [&](int thread) {
            const auto& uploader = uploaders[thread];
            for (int i = 0; i < portions; ++i) {
                std::byte* place = to + thread * portion;
                std::memcpy(uploader ? uploader->buffer() : place, &from[(thread * portions + i) * portion], portion);
                if (uploader) uploader->send(place, portion);
            }
        });
    });
}

/// Of a tree with one stage, whose rows all sum the first `terms` rows of `in`.
double sum_rate(Arena& arena, const RowBuffer& in, int rows, int terms, int samples) {
    std::vector<kernels::SumRow> sums;
    std::vector<kernels::Term> reads;
    for (int row = 0; row < rows; ++row) {
        sums.push_back({static_cast<int>(reads.size()), 0, static_cast<std::int16_t>(terms), 1});
        for (int j = 0; j < terms; ++j) reads.push_back({j, 0});
    }
    kernels::Tree tree{.stage_count = 1, .parts = kernels::most_parts};
    tree.stages[0] = {.rows = arena.copy(sums), .terms = arena.copy(reads)};
    kernels::PartRows out{};
    for (int part = 0; part < tree.parts; ++part) {
        tree.stages[0].first_row.at(part + 1) = (part + 1) * rows / tree.parts;
        out.at(part) = RowBuffer(arena, rows / tree.parts, samples).from(0);
    }
    const kernels::Dedispersion job{&tree, in.from(0), out, samples};
    constexpr int repeats = 8;
    return rate_of(1.0 * repeats * rows * terms * samples, [&] {
        for (int i = 0; i < repeats; ++i) arena.backend()->dedisperse({&job, 1});
        arena.backend()->wait();
    });
}

}  // namespace

Limits measure_limits(const Settings& settings) {
    const Device device = choose_device(settings.device);
    const auto backend = make_backend(device);
    const int threads = std::min(thread_count(settings), 32);
    constexpr int rows = 1024;
    constexpr int samples = 1 << 17;
    Arena arena(*backend, std::size_t{640} << 20);
    const RowBuffer large(arena, rows, samples);
    const RowBuffer copy(arena, rows, samples);
    Limits limits;
    with_threads(settings, [&] {
        limits.read = read_rate(*backend, reinterpret_cast<std::byte*>(copy.from(0).data), threads);
        large.clear(*backend);
        limits.memory = rate_of(1.5 * rows * samples * sizeof(std::int16_t), [&] {
            backend->halve(std::array{large.from(0), copy.from(0)}, rows, 0, samples);
            backend->wait();
        });
        const int length = device.is_cuda() ? 1 << 14 : threads << 10;
        limits.sums = sum_rate(arena, large, device.is_cuda() ? 1024 : 256, kernels::most_terms, length);
    });
    return limits;
}

}  // namespace hd::bench
