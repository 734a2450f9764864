#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cut.hpp"
#include "kernels/probing.hpp"
#include "kernels/queue.hpp"
#include "kernels/slow_levels.hpp"
#include "kernels/tree.hpp"

namespace hd::kernels {

/// What an Uploader should carry at a time.
inline constexpr std::size_t upload_bytes = 2 << 20;

/// Carries bytes to a GPU through a pinned buffer, independently of any other work. One thread uses it at a time.
class Uploader {
public:
    virtual ~Uploader() = default;
    virtual std::byte* buffer() = 0;
    /// Returns once the first `bytes` of the buffer have arrived at `to`.
    virtual void send(void* to, std::size_t bytes) = 0;
};

/// The search's kernels on one device. Pointers inside the arguments are to that device's memory.
///
/// Calls take effect in order, though on a GPU none does until wait(), or until a call that gives results to the host.
/// A GPU's backend serves one thread at a time, and two on the same device run side by side. Failures throw
/// DeviceError.
class Backend {
public:
    virtual ~Backend() = default;

    /// Memory that lasts as long as the pointer. It is zeroed in its turn.
    virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
    virtual std::size_t free_bytes() = 0;
    virtual void fill(void* to, std::uint8_t value, std::size_t bytes) = 0;
    /// Uploads that follow each other must not overlap.
    virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
    /// The bytes are there after the next wait.
    virtual void download_later(void* to, const void* from, std::size_t bytes) = 0;
    virtual void wait() = 0;
    /// Drops the calls that have not taken effect, after a failure.
    virtual void discard() {}
    void download(void* to, const void* from, std::size_t bytes) {
        download_later(to, from, bytes);
        wait();
    }
    /// Sets aside what the jobs of one call of clean() or dedisperse() will need. The CPU's threads have their own.
    virtual void reserve_scratch(std::size_t /*bytes*/) {}
    /// Null if the device reads host memory itself.
    virtual std::unique_ptr<Uploader> uploader(std::size_t bytes) = 0;

    /// Sets in.missing, and the means, variances and blanks of `out`.
    virtual void measure_chunks(const Spectra& in, const ChunkTables& out) = 0;
    /// Runs track_channel over `count` chunks, the first of which goes to `slot`.
    virtual void track(const Tracker& state, const ChunkTables& chunks, int count, int slot) = 0;
    /// Runs judge_channel.
    virtual void judge(const ChunkTables& chunks, int channels, int count, bool clean) = 0;
    /// Writes channel c, in counts, to row row_of[c] of `out` unless that is negative. What is masked, blank or
    /// missing, and the rest of the last chunk, are zeros.
    virtual void normalise(const Spectra& in, const ChunkTables& chunks, const int* row_of, const DelayLines& out) = 0;
    /// Runs extend_slow_level for every level and channel.
    virtual void build_slow_levels(const SlowLevels& slow, const ChunkTables& chunks, int count, bool last) = 0;
    /// Fills each level of a pyramid from the one before, as halved() does. Samples [first, end) of levels[0] are new.
    /// All views are of sample 0 of the observation.
    virtual void halve(std::span<const DelayLines> levels, int rows, std::int64_t first, std::int64_t end) = 0;
    /// Zeroes the first `samples`.
    virtual void zero(const Rows& data, int rows, int samples) = 0;
    virtual void zero(const DelayLines& data, int rows, int samples) = 0;

    /// Returns the values as cut() does its sums.
    virtual std::span<const Probing::Value> probe(std::span<const Probing> jobs) = 0;
    virtual void clean(std::span<const Cleaning> jobs) = 0;
    virtual void dedisperse(std::span<const Dedispersion> jobs) = 0;
    /// Appends to `found` in no fixed order.
    virtual void find_peaks(std::span<const Filter> filters, std::vector<Peak>& found) = 0;
    /// Returns the samples as cut() does its sums.
    virtual std::span<const std::int16_t> fetch(std::span<const RowFetch> jobs) = 0;
    /// Returns the sums, on the host, where they stay until the next call that gives results. `delay` is [row].
    virtual std::span<const CutSums> cut(std::span<const Cut> cuts, const double* delay) = 0;
};

/// What Backend::halve writes of one level: `count` samples from `start`, out of twice as many of the level before.
/// It begins early, to be aligned, and so may write the same values again.
struct Halving {
    HD_BOTH Halving(int level, std::int64_t first, std::int64_t end)
        : start((first >> level) / vector_samples * vector_samples),
          count(end >> level > first >> level ? static_cast<int>((end >> level) - start) : 0) {}

    std::int64_t start;
    int count;
};

std::unique_ptr<Backend> cpu_backend();

/// The scratch that the live beams of one GPU share, unless one needs more.
inline constexpr std::size_t shared_scratch_bytes = std::size_t{3} << 29;

std::unique_ptr<Backend> cuda_backend(int gpu, Queue queue);

}  // namespace hd::kernels
