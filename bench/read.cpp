// Usage: bench_read THREADS FILE...
// Times how fast each observation is read, in blocks as a search reads it, and prints a sum by which to compare them.

#include <spdlog/fmt/fmt.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "hd/input.hpp"
#include "pipeline/base/time/stopwatch.hpp"

namespace {

/// Of all the bytes if `summed`, which takes longer than reading them.
std::uint64_t read_all(const hd::Source& source, int threads, bool summed) {
    const hd::Header& header = source.header();
    const std::int64_t block = 8 * ((4 << 20) / source.packing().bytes(8, header.channels()) + 1);
    std::atomic<std::int64_t> next = 0;
    std::atomic<std::uint64_t> sum = 0;
    const auto work = [&] {
        std::vector<std::uint8_t> bytes;
        for (std::int64_t first = next.fetch_add(block); first < header.samples; first = next.fetch_add(block)) {
            const std::int64_t count = std::min(block, header.samples - first);
            bytes.resize(source.packing().bytes(count, header.channels()));
            source.read(first, count, reinterpret_cast<std::byte*>(bytes.data()));
            if (summed) sum += std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{0});
        }
    };
    std::vector<std::jthread> pool(threads);
    for (std::jthread& thread : pool) thread = std::jthread(work);
    pool.clear();
    return sum;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 3) throw std::invalid_argument("Usage: bench_read THREADS FILE...");
    const int threads = std::stoi(argv[1]);
    for (const auto& files : hd::group_observations(std::vector<std::filesystem::path>(argv + 2, argv + argc))) {
        const auto source = hd::open_observation(files);
        const hd::Header& header = source->header();
        const std::uint64_t sum = read_all(*source, threads, true);
        double best_s = HUGE_VAL;
        for (int round = 0; round < 5; ++round) {
            double seconds = 0;
            {
                const hd::Stopwatch stopwatch(seconds);
                read_all(*source, threads, false);
            }
            best_s = std::min(best_s, seconds);
        }
        const auto bytes = static_cast<double>(source->packing().bytes(header.samples, header.channels()));
        fmt::print("{}: {:.4f} s, {:.2f} GB/s, sum {}\n", header.file, best_s, bytes / best_s / 1e9, sum);
    }
    return 0;
} catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
