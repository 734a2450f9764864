// Queues the search's kernels on one stream of one GPU.

#include <algorithm>

#include "kernels/backend.hpp"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/clean.cuh"
#include "kernels/cuda/condition.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/tree.cuh"

namespace hd::kernels {
namespace {

using hd::gpu::check;

constexpr int block_threads = 256;

unsigned blocks(int count, int per = block_threads) { return divide_up(count, per); }

class Stream {
public:
    Stream(int gpu, bool urgent) : gpu_(gpu) {
        select();
        check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, urgent ? -1 : 0), "creating a stream");
        check(cudaEventCreateWithFlags(&alarm_, cudaEventBlockingSync | cudaEventDisableTiming), "creating an event");
    }
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream() {
        cudaEventDestroy(alarm_);
        cudaStreamDestroy(stream_);
    }

    /// Makes its GPU the calling thread's.
    void select() const { check(cudaSetDevice(gpu_), "being selected"); }
    [[nodiscard]] cudaStream_t get() const {
        select();
        return stream_;
    }
    [[nodiscard]] int gpu() const { return gpu_; }
    /// Asleep, since many more threads may wait than there are cores.
    void wait() const {
        check(cudaEventRecord(alarm_, get()), "searching");
        check(cudaEventSynchronize(alarm_), "searching");
    }

    void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
        check(cudaMemcpyAsync(to, from, bytes, kind, get()), "copying");
    }

private:
    int gpu_;
    cudaStream_t stream_ = nullptr;
    cudaEvent_t alarm_ = nullptr;
};

using Pinned = std::unique_ptr<std::byte, decltype(&cudaFreeHost)>;

Pinned pin(std::size_t bytes) {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), "pinning host memory");
    return {static_cast<std::byte*>(memory), cudaFreeHost};
}

class CudaUploader final : public Uploader {
public:
    CudaUploader(int gpu, std::size_t bytes) : stream_(gpu, false), buffer_(pin(bytes)) {}

    std::byte* buffer() override { return buffer_.get(); }
    void send(void* to, std::size_t bytes) override {
        stream_.copy(to, buffer_.get(), bytes, cudaMemcpyHostToDevice);
        stream_.wait();
    }

private:
    Stream stream_;
    Pinned buffer_;
};

class CudaBackend final : public Backend {
public:
    CudaBackend(int gpu, bool urgent) : stream_(gpu, urgent) {}

    std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
        stream_.select();
        void* memory = nullptr;
        check(cudaMalloc(&memory, bytes), "reserving memory");
        std::shared_ptr<std::byte> owner(static_cast<std::byte*>(memory), cudaFree);
        fill(memory, 0, bytes);
        wait();  // other streams may use it next
        return owner;
    }
    std::size_t free_bytes() override {
        stream_.select();
        std::size_t free = 0;
        std::size_t total = 0;
        check(cudaMemGetInfo(&free, &total), "reporting its memory");
        return free;
    }
    void fill(void* to, std::uint8_t value, std::size_t bytes) override {
        check(cudaMemsetAsync(to, value, bytes, stream_.get()), "clearing memory");
    }
    /// The runtime has taken its copy of pageable memory by the time that it returns.
    void upload(void* to, const void* from, std::size_t bytes) override {
        stream_.copy(to, from, bytes, cudaMemcpyHostToDevice);
    }
    void download(void* to, const void* from, std::size_t bytes) override {
        // Through a pinned buffer of our own: the runtime's is shared, and a thread that waits in it holds up the rest.
        for (std::size_t done = 0; done < bytes; done += landing_bytes) {
            const std::size_t part = std::min(bytes - done, landing_bytes);
            stream_.copy(landing_.get(), static_cast<const std::byte*>(from) + done, part, cudaMemcpyDeviceToHost);
            wait();
            std::copy_n(landing_.get(), part, static_cast<std::byte*>(to) + done);
        }
    }
    void wait() override { stream_.wait(); }
    std::unique_ptr<Uploader> uploader(std::size_t bytes) override {
        return std::make_unique<CudaUploader>(stream_.gpu(), bytes);
    }

    void measure_chunks(const Spectra& in, const ChunkTables& out) override {
        launch(gpu::find_missing, blocks(in.samples), block_threads, in);
        launch(in.plain() ? gpu::measure_chunks<true> : gpu::measure_chunks<false>,
               dim3(in.chunks(), blocks(in.channels, 128)), 128, in, out);
    }
    void track(const Tracker& state, const ChunkTables& chunks, int count, int slot) override {
        launch(gpu::find_usual, dim3(count, blocks(state.channels, 128)), 128, state, chunks, slot);
        launch(gpu::track, blocks(state.channels, 32), 32, state, chunks, count, slot);
    }
    void judge(const ChunkTables& chunks, int channels, int count, bool clean) override {
        launch(gpu::judge, dim3(count, blocks(channels)), block_threads, chunks, channels, clean);
    }

    void normalise(const Spectra& in, const ChunkTables& chunks, const int* row_of, const Rows& out) override {
        launch(in.plain() ? gpu::normalise<true> : gpu::normalise<false>,
               dim3(in.chunks() * in.chunk / gpu::normalised_run, blocks(in.channels, 128)), 128, in, chunks, row_of,
               out);
    }

    void build_slow_levels(const SlowLevels& slow, const ChunkTables& chunks, int count, int blank) override {
        launch(gpu::build_slow_levels, blocks(slow.channels, 32), 32, slow, chunks, count, blank);
    }

    void halve(std::span<const Rows> levels, int rows, std::int64_t first, std::int64_t end) override {
        gpu::ShortHalvings rest{};
        for (int level = 1; level < std::ssize(levels); ++level) {
            const Halving step = halving(levels, level, first, end);
            if (step.count > 16384) {
                launch(gpu::halve, octets(rows, step.count), block_threads, step);
            } else if (step.count > 0) {
                rest.steps.at(rest.count++) = step;
            }
        }
        if (rest.count > 0) launch(gpu::halve_short, rows, block_threads, rest);
    }
    void zero(const Rows& data, int rows, int samples) override {
        constexpr int most = block_threads << 15;
        for (int done = 0; done < samples; done += most) {
            const int count = std::min(samples - done, most);
            launch(gpu::zero, dim3(rows, blocks(count)), block_threads, data.from(done), count);
        }
    }

    void probe(std::span<const Probing> jobs, std::span<Probing::Value> out) override {
        auto* values = reserve<Probing::Value>(results_, out.size());
        each_item<gpu::Probe>(jobs, values);
        download(out.data(), values, out.size_bytes());
    }

    void clean(std::span<const Cleaning> jobs) override {
        each_item<gpu::SumRows>(jobs);
        each_item<gpu::LimitNarrow>(jobs);
        each_item<gpu::FindAmplitudes>(jobs);
        each_item<gpu::Project>(jobs);
        each_item<gpu::LimitBroad>(jobs);
        each_item<gpu::FinishTables>(jobs);
        each_item<gpu::CleanRows>(jobs);
    }

    void find_peaks(std::span<const Filter> filters, std::vector<Peak>& found) override {
        if (filters.empty()) return;
        launch_batches(gpu::find_least_variances, filters, block_threads, [](const Filter&) { return 1U; });
        const auto size = [](const Filter& filter) {
            return gpu::blocks_across(filter) * blocks(filter.end, gpu::warp_share);
        };
        collect(found,
                [&](gpu::List<Peak> list) { launch_batches(gpu::find_peaks, filters, block_threads, size, list); });
    }

    void dedisperse(const Tree& tree, const Rows& channels, const PartRows& out, int samples) override {
        gpu::StageJob job{};
        job.samples = samples;
        job.out.fill(channels);
        for (int s = 0; s < tree.stage_count; ++s) {
            job.stage = tree.stages[s];
            job.in = job.out;
            job.out = out;
            const int stride = scratch_stride(samples, job.stage.most_extra);
            for (int part = 0; s + 1 < tree.stage_count && part < tree.parts; ++part) {
                job.out[part] = {tree.scratch[s % 2] + std::int64_t{stride} * job.stage.first_row[part], stride, stride,
                                 0};
            }
            launch(s + 1 < tree.stage_count ? gpu::sum_stage<false> : gpu::sum_stage<true>,
                   dim3(blocks(job.stage.first_row.back(), gpu::block_warps),
                        blocks(samples + job.stage.most_extra, gpu::warp_share)),
                   block_threads, job);
        }
    }

    void cut(std::span<const Cut> cuts, const double* delay, std::span<CutSums> out) override {
        auto* sums = reserve<CutSums>(results_, out.size());
        int cells = 1;
        for (const Cut& one : cuts) cells = std::max(cells, one.rows() * one.bins);
        launch(gpu::cut, dim3(cuts.size(), blocks(cells, 128)), 128, send(cuts), delay, sums);
        download(out.data(), sums, out.size_bytes());
    }

private:
    static constexpr std::size_t landing_bytes = 2 << 20;

    /// Device memory that grows when it must.
    struct Buffer {
        std::shared_ptr<std::byte> memory;
        std::size_t bytes = 0;
    };

    static dim3 octets(int rows, int samples) {
        return {static_cast<unsigned>(rows), blocks(samples, 8 * block_threads)};
    }

    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), dim3 grid, int threads, const Arguments&... arguments) {
        if (grid.x == 0 || grid.y == 0) return;
        kernel<<<grid, threads, 0, stream_.get()>>>(arguments...);
        check(cudaGetLastError(), "starting a kernel");
    }

    /// Gives each job `size(job)` blocks, in as few launches as hold the jobs.
    template <class Job, class Size, class... Parameters, class... Arguments>
    void launch_batches(void (*kernel)(gpu::Batch<Job>, Parameters...), std::span<const Job> jobs, int threads,
                        Size size, const Arguments&... arguments) {
        gpu::Batch<Job> batch{};
        unsigned total = 0;
        for (const Job& job : jobs) {
            batch.jobs.at(batch.count) = job;
            batch.ends.at(batch.count++) = static_cast<int>(total += size(job));
            if (batch.count < gpu::Batch<Job>::most && &job != &jobs.back()) continue;
            launch(kernel, total, threads, batch, arguments...);
            batch.count = 0;
            total = 0;
        }
    }

    template <class Step, class Job, class... Arguments>
    void each_item(std::span<const Job> jobs, Arguments... arguments) {
        const auto size = [](const Job& job) { return blocks(Step::rows(job) * Step::columns(job), 128); };
        launch_batches(gpu::each_item<Step, Job, Arguments...>, jobs, 128, size, arguments...);
    }

    template <class T>
    T* reserve(Buffer& buffer, std::size_t count) {
        if (count * sizeof(T) > buffer.bytes) {
            const std::size_t bytes = std::max<std::size_t>(count * sizeof(T) * 2, 1 << 19);
            buffer = {};
            buffer = {allocate(bytes), bytes};
        }
        return reinterpret_cast<T*>(buffer.memory.get());
    }

    template <class T>
    const T* send(std::span<const T> items) {
        T* to = reserve<T>(orders_, items.size());
        upload(to, items.data(), items.size_bytes());
        return to;
    }

    /// Runs a kernel that lists things, again if the list was too short. The count comes first in the list's memory, so
    /// that one copy brings it with what is usually the whole list.
    template <class T, class Launch>
    void collect(std::vector<T>& found, Launch start) {
        constexpr int usual = 1023;
        struct Head {
            alignas(16) int count;
            alignas(16) std::array<T, usual> items;
        };
        Head head{.count = usual, .items = {}};
        gpu::List<T> list{};
        do {
            auto* memory = reserve<std::byte>(results_, sizeof(Head) + head.count * sizeof(T));
            list = {
                reinterpret_cast<T*>(memory + offsetof(Head, items)), reinterpret_cast<int*>(memory),
                static_cast<int>(std::min<std::size_t>((results_.bytes - offsetof(Head, items)) / sizeof(T), 1 << 30))};
            fill(list.count, 0, sizeof(int));
            start(list);
            download(&head, memory, sizeof head);
        } while (head.count > list.capacity);
        found.insert(found.end(), head.items.begin(), head.items.begin() + std::min(head.count, usual));
        if (head.count <= usual) return;
        const std::size_t rest = head.count - usual;
        found.resize(found.size() + rest);
        download(&found[found.size() - rest], list.items + usual, rest * sizeof(T));
    }

    Stream stream_;
    Pinned landing_ = pin(landing_bytes);
    Buffer orders_, results_;
};

}  // namespace

std::unique_ptr<Backend> cuda_backend(int gpu, bool urgent) { return std::make_unique<CudaBackend>(gpu, urgent); }

}  // namespace hd::kernels
