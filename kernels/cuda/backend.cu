// Turns the search's calls into steps for a GPU's Launcher.

#include <algorithm>
#include <map>

#include "kernels/backend.hpp"
#include "kernels/cuda/clean.cuh"
#include "kernels/cuda/condition.cuh"
#include "kernels/cuda/filter.cuh"
#include "kernels/cuda/launcher.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/tree.cuh"

namespace hd::kernels {
namespace {

/// The one `T` that has this key, for as long as anything uses it.
template <class T, class Key, class... Arguments>
std::shared_ptr<T> shared_by(const Key& key, const Arguments&... arguments) {
    static std::mutex mutex;
    static std::map<Key, std::weak_ptr<T>> all;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<T> one = all[key].lock();
    if (!one) all[key] = one = std::make_shared<T>(arguments...);
    return one;
}

class CudaUploader final : public Uploader {
public:
    CudaUploader(int gpu, std::size_t bytes) : stream_(gpu, false), buffer_(gpu::pin(gpu, bytes)) {}

    std::byte* buffer() override { return buffer_.get(); }
    void send(void* to, std::size_t bytes) override {
        stream_.send(to, buffer_.get(), bytes);
        stream_.wait();
    }

private:
    gpu::Stream stream_;
    std::shared_ptr<std::byte> buffer_;
};

class CudaBackend final : public Backend {
public:
    CudaBackend(int gpu, Queue queue)
        : gpu_(gpu),
          live_(queue == Queue::live),
          launcher_(live_ ? shared_by<gpu::Launcher>(gpu, gpu, false, live_lanes)
                          : std::make_shared<gpu::Launcher>(gpu, queue == Queue::urgent, 1)) {
        if (!live_) return;
        results<std::byte>(live_result_bytes);
        transit_ = gpu::pin(gpu_, transit_bytes);
        first_uploader_ = std::make_unique<CudaUploader>(gpu_, upload_bytes);
    }

    std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
        std::shared_ptr<std::byte> memory = gpu::reserve(gpu_, bytes);
        fill(memory.get(), 0, bytes);
        return memory;
    }
    std::size_t free_bytes() override {
        gpu::select(gpu_);
        std::size_t free = 0;
        std::size_t total = 0;
        gpu::check(cudaMemGetInfo(&free, &total), "reporting its memory");
        return free;
    }
    void reserve_scratch(std::size_t bytes) override {
        if (bytes == 0 || (pool_ && pool_->bytes() >= bytes)) return;
        if (scratch_) wait();
        pool_ = live_ ? shared_by<gpu::ScratchPool>(std::pair(gpu_, bytes), gpu_, bytes)
                      : std::make_shared<gpu::ScratchPool>(gpu_, bytes);
        pool_->add_user();
    }

    void fill(void* to, std::uint8_t value, std::size_t bytes) override {
        add<gpu::Copy>(0, {static_cast<std::byte*>(to), nullptr, bytes, value});
    }
    void upload(void* to, const void* from, std::size_t bytes) override {
        in_transit(bytes, [&](std::byte* pinned, std::size_t done, std::size_t part) {
            std::memcpy(pinned, static_cast<const std::byte*>(from) + done, part);
            add_beside<gpu::Copy>(upload_rank, {static_cast<std::byte*>(to) + done, pinned, part});
        });
    }
    void download_later(void* to, const void* from, std::size_t bytes) override {
        in_transit(bytes, [&](std::byte* pinned, std::size_t done, std::size_t part) {
            add_beside<gpu::Copy>(last_rank, {pinned, static_cast<const std::byte*>(from) + done, part});
            arriving_.push_back({static_cast<std::byte*>(to) + done, pinned, part});
        });
    }
    void wait() override {
        const std::shared_ptr<std::byte> scratch = std::move(scratch_);
        const std::vector<gpu::Copy::Job> arriving = std::exchange(arriving_, {});
        transit_used_ = 0;
        if (!steps_.empty()) launcher_->run(std::exchange(steps_, {}));
        for (const auto& copy : arriving) std::memcpy(copy.to, copy.from, copy.bytes);
    }
    void discard() override {
        steps_.clear();
        arriving_.clear();
        wait();
    }
    std::unique_ptr<Uploader> uploader(std::size_t bytes) override {
        if (first_uploader_ && bytes <= upload_bytes) return std::move(first_uploader_);
        return std::make_unique<CudaUploader>(gpu_, bytes);
    }

    void measure_chunks(const Spectra& in, const ChunkTables& out) override {
        add<gpu::FindMissing>(1, in);
        in.plain() ? add<gpu::MeasureChunks<true>>(2, {in, out}) : add<gpu::MeasureChunks<false>>(2, {in, out});
    }
    void track(const Tracker& state, const ChunkTables& chunks, int count, int slot) override {
        add<gpu::FindUsual>(3, {state, chunks, count, slot});
        add<gpu::Track>(4, {state, chunks, count, slot});
    }
    void judge(const ChunkTables& chunks, int channels, int count, bool clean) override {
        add<gpu::Judge>(5, {chunks, channels, count, clean});
    }
    void normalise(const Spectra& in, const ChunkTables& chunks, const int* row_of, const DelayLines& out) override {
        const gpu::Normalising job{in, chunks, row_of, out};
        in.plain() ? add<gpu::Normalise<true>>(6, job) : add<gpu::Normalise<false>>(6, job);
    }
    void build_slow_levels(const SlowLevels& slow, const ChunkTables& chunks, int count, bool last) override {
        add<gpu::BuildSlowLevels>(7, {slow, chunks, count, last});
    }

    void halve(std::span<const DelayLines> levels, int rows, std::int64_t first, std::int64_t end) override {
        gpu::Halve::Job job{{}, static_cast<int>(levels.size()), rows, first, end};
        std::ranges::copy(levels, job.levels.begin());
        if (levels.size() > 1 && end > first) add<gpu::Halve>(8, job);
    }
    void zero(const Rows& data, int rows, int samples) override {
        add_beside<gpu::Zero>(zero_rank, {data, {}, rows, samples});
    }
    void zero(const DelayLines& data, int rows, int samples) override {
        add_beside<gpu::Zero>(zero_rank, {{}, data, rows, samples});
    }

    std::span<const Probing::Value> probe(std::span<const Probing> jobs) override {
        auto* values = results<Probing::Value>(jobs.back().end());
        std::vector<gpu::Probe::Job> probes;
        for (const Probing& job : jobs) probes.push_back({job, values});
        add_all<gpu::Probe>(10, probes);
        wait();
        return {values, jobs.back().end()};
    }

    void clean(std::span<const Cleaning> given) override {
        std::vector<Cleaning> jobs(given.begin(), given.end());
        const std::vector<std::byte*> places = share_scratch(given);
        for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i].scratch = places[i];
        add_all<gpu::SumRows>(11, jobs);
        add_all<gpu::LimitNarrow>(12, jobs);
        add_all<gpu::FindAmplitudes>(13, jobs);
        add_all<gpu::Project>(14, jobs);
        add_all<gpu::LimitBroad>(15, jobs);
        add_all<gpu::FinishTables>(16, jobs);
    }

    void dedisperse(std::span<const Dedispersion> jobs) override {
        const std::vector<std::byte*> places = share_scratch(jobs);
        std::array<std::vector<gpu::SumStage::Job>, most_stages> stages;
        for (std::size_t i = 0; i < jobs.size(); ++i) {
            const Tree& tree = *jobs[i].tree;
            gpu::SumStage::Job job{.whole = jobs[i], .batches = {}, .in = {}, .out = {}, .most = tree.most};
            for (int s = 0; s < tree.stage_count; ++s) {
                const int stride = scratch_stride(jobs[i].samples, tree.stages[s].most_extra);
                auto* rows = reinterpret_cast<std::int16_t*>(places[i] + (s % 2 == 0 ? 0 : jobs[i].stage_bytes(0)));
                job.batches = tree.stages[s].batches;
                job.in = std::exchange(job.out, s + 1 < tree.stage_count ? Rows{rows, stride, stride, 0} : Rows());
                stages[s].push_back(job);
            }
        }
        for (int s = 0; s < most_stages; ++s) add_all<gpu::SumStage>(17 + s, stages[s]);
    }

    void find_peaks(std::span<const Filter> filters, std::vector<Peak>& found) override {
        if (filters.empty()) return wait();
        add_all<gpu::FindLeastVariances>(last_rank - 2, filters);
        // Again if the list was too short.
        for (int count = 0, capacity = -1; count > capacity;) {
            Peak* peaks = results<Peak>(count);
            capacity = static_cast<int>(std::min<std::size_t>(results_bytes_ / sizeof(Peak), 1 << 30));
            std::vector<gpu::FindPeaks::Job> jobs;
            for (const Filter& filter : filters) jobs.push_back({filter, {peaks, counter(), capacity}});
            fill(counter(), 0, sizeof(int));
            add_all<gpu::FindPeaks>(last_rank - 1, jobs);
            download(&count, counter(), sizeof count);
            if (count <= capacity) found.insert(found.end(), peaks, peaks + count);
        }
    }

    std::span<const std::int16_t> fetch(std::span<const RowFetch> given) override {
        const std::size_t size = given.back().end();
        auto* values = results<std::int16_t>(size);
        std::vector<gpu::FetchRows::Job> jobs;
        for (const RowFetch& one : given) jobs.push_back({one, values});
        add_all<gpu::FetchRows>(1, jobs);
        wait();
        return {values, size};
    }

    std::span<const CutSums> cut(std::span<const Cut> cuts, const double* delay) override {
        const std::size_t size = cuts.back().end();
        auto* sums = results<CutSums>(size);
        std::vector<gpu::CutPicture::Job> jobs;
        for (const Cut& one : cuts) jobs.push_back({one, delay, sums});
        add_all<gpu::CutPicture>(1, jobs);
        wait();
        return {sums, size};
    }

private:
    /// While one lane's kernels start or end, the others fill the GPU.
    static constexpr int live_lanes = 3;
    static constexpr int upload_rank = -1, zero_rank = -2, last_rank = 30;
    /// Pinning holds up all the beams, so each begins with an uploader, and with room for many pictures.
    static constexpr std::size_t live_result_bytes = 4 << 20;
    static constexpr std::size_t transit_bytes = 1 << 19;

    /// `rank` is as in gpu::Step. Only the order of the numbers matters.
    template <class Kernel>
    void add_all(int rank, std::span<const typename Kernel::Job> jobs) {
        if (!jobs.empty()) steps_.push_back(gpu::Step::of<Kernel>(rank, jobs));
    }
    template <class Kernel>
    void add(int rank, const typename Kernel::Job& job) {
        add_all<Kernel>(rank, {&job, 1});
    }

    /// For work that may run side by side with its like just before it. No other kernel has its rank.
    template <class Kernel>
    void add_beside(int rank, const typename Kernel::Job& job) {
        if (steps_.empty() || steps_.back().rank != rank)
            add<Kernel>(rank, job);
        else
            steps_.back().template append<Kernel>(job);
    }

    /// Calls take(pinned, done, part) for parts of `bytes`, each with pinned memory that lasts until the next wait.
    template <class Take>
    void in_transit(std::size_t bytes, Take take) {
        if (!transit_) transit_ = gpu::pin(gpu_, transit_bytes);
        for (std::size_t done = 0, part = 0; done < bytes; done += part) {
            if (transit_used_ == transit_bytes) wait();
            part = std::min(bytes - done, transit_bytes - transit_used_);
            take(transit_.get() + transit_used_, done, part);
            transit_used_ += round_up<std::size_t>(part, 16);
        }
    }

    /// Where each job's part of the scratch begins.
    template <class Job>
    std::vector<std::byte*> share_scratch(std::span<const Job> jobs) {
        std::size_t bytes = 0;
        for (const Job& job : jobs) bytes += job.scratch_bytes();
        reserve_scratch(bytes);
        if (!scratch_ && bytes > 0) scratch_ = pool_->borrow();
        std::vector<std::byte*> places{scratch_.get()};
        for (const Job& job : jobs) places.push_back(places.back() + job.scratch_bytes());
        return places;
    }

    /// Pinned memory that kernels write their results to. It grows when it must, and takes none of the GPU's.
    template <class T>
    T* results(std::size_t count) {
        if (!results_ || count * sizeof(T) > results_bytes_) {
            results_bytes_ = std::max<std::size_t>(count * sizeof(T) * 3 / 2, 1 << 20);
            results_.reset();
            results_ = gpu::pin(gpu_, results_bytes_);
        }
        return reinterpret_cast<T*>(results_.get());
    }

    int* counter() { return reinterpret_cast<int*>(counter_.get()); }

    int gpu_;
    bool live_;
    std::shared_ptr<gpu::Launcher> launcher_;
    std::shared_ptr<gpu::ScratchPool> pool_;
    std::shared_ptr<std::byte> scratch_;  ///< borrowed until the next wait
    std::shared_ptr<std::byte> counter_ = gpu::reserve(gpu_, sizeof(int));
    std::unique_ptr<Uploader> first_uploader_;
    std::vector<gpu::Step> steps_;
    std::vector<gpu::Copy::Job> arriving_;
    std::shared_ptr<std::byte> transit_, results_;
    std::size_t transit_used_ = 0, results_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> cuda_backend(int gpu, Queue queue) { return std::make_unique<CudaBackend>(gpu, queue); }

}  // namespace hd::kernels
