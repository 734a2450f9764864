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

DelayLineBuffer equal_rows(Arena& arena, int rows, std::int64_t samples) {
    return {arena, std::vector(rows, samples), rows};
}

/// Of a tree with one stage, whose rows all sum the first rows of `in`.
double sum_rate(Arena& arena, const DelayLineBuffer& in, int rows, int samples) {
    constexpr int terms = kernels::most_terms;
    const std::vector<kernels::SumRow> sums(rows, {.first_term = 0, .lead = 0, .extra = 0, .terms = terms, .gain = 1});
    std::vector<kernels::Term> reads(terms);
    for (int j = 0; j < terms; ++j) reads[j].row = j;
    kernels::Tree tree{.stage_count = 1, .parts = kernels::most_parts};
    tree.stages[0] = {.rows = arena.copy(sums),
                      .terms = arena.copy(reads),
                      .batches = copy_batches(BatchPlan::of_stage(sums, reads, true), arena)};
    for (int part = 0; part <= tree.parts; ++part) tree.stages[0].first_row.at(part) = part * rows / tree.parts;
    const kernels::Dedispersion job{&tree, in.from(0), RowBuffer(arena, 2 * terms, samples).from(0),
                                    equal_rows(arena, rows, samples).from(0), samples};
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
    const DelayLineBuffer large = equal_rows(arena, rows, samples);
    const DelayLineBuffer copy = equal_rows(arena, rows, samples);
    Limits limits;
    with_threads(settings, [&] {
        limits.read = read_rate(*backend, reinterpret_cast<std::byte*>(copy.from(0).data), threads);
        large.clear(*backend);
        limits.memory = rate_of(1.5 * rows * samples * sizeof(std::int16_t), [&] {
            backend->halve(std::array{large.from(0), copy.from(0)}, rows, 0, samples);
            backend->wait();
        });
        const int length = device.is_cuda() ? 1 << 14 : threads << 10;
        limits.sums = sum_rate(arena, large, device.is_cuda() ? 1024 : 256, length);
    });
    return limits;
}

}  // namespace hd::bench
