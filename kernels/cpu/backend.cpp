// Shares the CPU's vector loops among the threads of the calling TBB arena.

#include "kernels/backend.hpp"

#include <sys/mman.h>
#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include <cstring>
#include <mutex>
#include <string>
#include <tuple>

#include "hd/error.hpp"
#include "hd/host_memory.hpp"
#include "kernels/cpu/loops.hpp"

namespace hd::kernels {
namespace {

template <class Body>
void each(int count, Body body) {
    tbb::parallel_for(0, count, body);
}

/// Runs body(first, end, list) over pieces of [0, count), and appends all the lists to `found`.
template <class T, class Body>
void collect(int count, int grain, std::vector<T>& found, Body body) {
    std::mutex mutex;
    tbb::parallel_for(tbb::blocked_range<int>(0, count, grain), [&](const tbb::blocked_range<int>& range) {
        std::vector<T> list;
        body(range.begin(), range.end(), list);
        if (list.empty()) return;
        const std::scoped_lock lock(mutex);
        found.insert(found.end(), list.begin(), list.end());
    });
}

template <class Body>
void each_part(int chunks, int channels, Body body) {
    constexpr int breadth = 1024;
    const int across = divide_up(channels, breadth);
    each(chunks * across, [&](int i) {
        const int first = i % across * breadth;
        body(cpu::ChunkPart{i / across, first, lesser(first + breadth, channels)});
    });
}

void run_tree(const Dedispersion& job) {
    // A longer stretch wastes less on `extra`; a shorter one fits the cache better.
    const int tiles = greater(1, job.samples / greater(1024, 4 * job.tree->stages[0].most_extra));
    const int length = round_up(divide_up(job.samples, tiles), vector_samples);
    const int parts = job.tree->parts;
    each(divide_up(job.samples, length) * parts, [&](int task) {
        const int first = task / parts * length;
        cpu::dedisperse_part({job.tree, job.channels.from(first), job.trigger.from(first), job.out.from(first),
                              lesser(length, job.samples - first)},
                             task % parts);
    });
}

void zero_row(const Rows& data, int row, int samples) {
    const int before = lesser(samples, data.capacity - data.origin);
    std::fill_n(data.row(row) + data.origin, before, 0);
    std::fill_n(data.row(row), samples - before, 0);
}

class CpuBackend final : public Backend {
public:
    std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
        void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            throw MemoryError("The search needs " + std::to_string(bytes >> 20) +
                              " MiB of memory, which this machine refused. Lower --dm-max or --block-samples.");
        }
        madvise(memory, bytes, MADV_HUGEPAGE);  // rows lie far apart, and small pages would overflow the TLB
        return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
    }
    std::size_t free_bytes() override { return static_cast<std::size_t>(host_memory_bytes()); }
    void fill(void* to, std::uint8_t value, std::size_t bytes) override { std::memset(to, value, bytes); }
    void upload(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
    void download_later(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
    void wait() override {}
    std::unique_ptr<Uploader> uploader(std::size_t /*bytes*/) override { return nullptr; }

    void measure_chunks(const Spectra& in, const ChunkTables& out) override {
        each(in.samples, [&](int t) { in.missing[t] = is_missing(in, t) ? 1 : 0; });
        each_part(in.chunks(), in.channels, [&](const cpu::ChunkPart& tile) { cpu::measure_part(in, out, tile); });
    }

    void track(const Tracker& state, const ChunkTables& chunks, int count, int slot) override {
        each_part(1, state.channels, [&](cpu::ChunkPart tile) {
            for (; tile.chunk < count; ++tile.chunk) {
                cpu::track_part(state, chunks, tile, (slot + tile.chunk) % Tracker::history);
            }
        });
    }

    void judge(const ChunkTables& chunks, int channels, int count, bool clean) override {
        each(count, [&](int k) {
            for (int c = 0; c < channels; ++c) judge_channel(chunks, channels, clean, k, c);
        });
    }

    void normalise(const Spectra& in, const ChunkTables& chunks, const int* row_of, const DelayLines& out) override {
        const int run = lesser(cpu::normalised_run, in.chunk);
        each(in.chunks() * in.chunk / run, [&](int i) { cpu::normalise_run(in, chunks, row_of, out, i * run, run); });
    }

    void build_slow_levels(const SlowLevels& slow, const ChunkTables& chunks, int count, bool last) override {
        each_part(1, slow.channels, [&](const cpu::ChunkPart& part) {
            for (int c = part.first; c < part.end; ++c) {
                for (int level = 0; level < slow.levels; ++level)
                    extend_slow_level(slow, chunks, count, last, level, c);
            }
        });
    }

    void halve(std::span<const DelayLines> levels, int rows, std::int64_t first, std::int64_t end) override {
        const int per = levels.front().per;
        each(divide_up(rows, per), [&](int group) {
            std::vector<std::tuple<Rows, Rows, int>> steps;
            for (int level = 1; level < std::ssize(levels); ++level) {
                const Halving step(level, first, end);
                steps.emplace_back(levels[level - 1].from(2 * step.start).group(group),
                                   levels[level].from(step.start).group(group), step.count);
            }
            for (int r = 0; r < lesser(per, rows - group * per); ++r) {
                for (const auto& [in, out, count] : steps) cpu::halve_row(in, out, r, count);
            }
        });
    }

    void zero(const Rows& data, int rows, int samples) override {
        for (int r = 0; r < rows; ++r) zero_row(data, r, samples);
    }
    void zero(const DelayLines& data, int rows, int samples) override {
        for (int r = 0; r < rows; ++r) zero_row(data.row(r), 0, samples);
    }

    std::span<const Probing::Value> probe(std::span<const Probing> jobs) override {
        values_.resize(jobs.back().end());
        for (const Probing& job : jobs) {
            each(job.layout.channels(), [&](int channel) { cpu::probe_channel(job, channel, values_.data()); });
        }
        return values_;
    }

    void clean(std::span<const Cleaning> jobs) override {
        constexpr int share = cpu::cleaned_run;
        for (const Cleaning& job : jobs) {
            each(divide_up(job.samples, share),
                 [&](int i) { cpu::clean_stretch(job.from(i * share, lesser(share, job.samples - i * share))); });
        }
    }

    void find_peaks(std::span<const Filter> filters, std::vector<Peak>& found) override {
        for (const Filter& filter : filters) {
            for (int run = 0; run < filter.runs(); ++run) {
                for (int part = 0; part < most_parts; ++part)
                    filter.least_variance[run * most_parts + part] = filter.least_in(part, run);
            }
            collect(filter.trial_count, 64, found,
                    [&](int first, int end, std::vector<Peak>& list) { cpu::find_peaks_in(filter, first, end, list); });
        }
    }

    void dedisperse(std::span<const Dedispersion> jobs) override {
        for (const Dedispersion& job : jobs) run_tree(job);
    }

    std::span<const std::int16_t> fetch(std::span<const RowFetch> jobs) override {
        fetched_.clear();
        for (const RowFetch& job : jobs) {
            for (int r = 0; r < job.rows; ++r) {
                const Rows row = job.lines.row(r);
                for (int i = 0; i < job.samples; ++i) fetched_.push_back(row.at(0, i));
            }
        }
        return fetched_;
    }

    std::span<const CutSums> cut(std::span<const Cut> cuts, const double* delay) override {
        if (std::ssize(sums_) < cuts.back().end()) sums_.resize(cuts.back().end());
        each(static_cast<int>(cuts.size()), [&](int i) { cpu::cut_picture(cuts[i], delay, {}, sums_.data()); });
        return std::span(sums_).first(cuts.back().end());
    }

private:
    std::vector<Probing::Value> values_;
    std::vector<std::int16_t> fetched_;
    std::vector<CutSums> sums_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace hd::kernels
