#include "pipeline/batch/survey/search_pool.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <numeric>

#include "hd/error.hpp"
#include "kernels/backend.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/results/store/recorder.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// A longer observation keeps all the cores busy by itself.
constexpr std::int64_t short_bytes = 256 << 20;
/// For all the searches that run at once on the CPU.
constexpr std::int64_t most_memory = std::int64_t{2} << 30;

/// While one search reads, cleans or writes, the others keep the GPU busy. Each needs a few cores, and a third of the
/// GPU's memory is left for a file that needs more than was foreseen.
std::int64_t searchers_per_gpu(const Settings& settings, const Workload& load) {
    if (load.gpus.empty() || settings.gpu_memory > 0) return 1;
    const std::int64_t by_memory = 2 * load.gpu_memory / 3 / (load.memory + (std::int64_t{256} << 20));
    return std::clamp<std::int64_t>(std::min(load.cores / (3 * std::ssize(load.gpus)), by_memory), 1, 6);
}

/// 0 if the settings do not suit the source, which its search will report.
std::int64_t memory_for(const Source& source, Settings settings, const char* device) try {
    settings.device = device;
    return forecast(source.header(), source.packing(), settings).device_bytes;
} catch (const Error&) {
    return 0;
}

/// No more than there are observations.
void find_gpus(const std::string& device, Workload& load) {
    if (device != "auto") load.gpus = {choose_device(device)};
    if (device == "auto" || device == "cuda") {
        for (auto next = Device::cuda(static_cast<int>(load.gpus.size()));
             load.gpus.size() < load.bytes.size() && why_unusable(next).empty(); ++next.gpu)
            load.gpus.push_back(next);
    }
    for (const Device gpu : load.gpus) {
        const auto free = static_cast<std::int64_t>(make_backend(gpu)->free_bytes());
        load.gpu_memory = gpu == load.gpus.front() ? free : std::min(load.gpu_memory, free);
    }
}

}  // namespace

void search_into(const Slot& slot, Searcher& searcher, const Source& source, const Provenance& provenance) {
    Origin origin{.header = source.header(), .files = {}, .searched = provenance.settings};
    std::ranges::transform(provenance.files, std::back_inserter(origin.files), DataFile::at);
    Results results(slot, source.header(), provenance);
    const fs::path draft = results.folder().draft(store_name);
    Recorder recorder(draft, std::move(origin), results);
    results.folder().show_store();
    try {
        results.conclude(searcher.search(source, recorder));
    } catch (...) {
        if (recorder.abandon()) {
            results.folder().keep_store();
            spdlog::warn("What was searched so far is in {}, which `hodr replay` reads.", draft.string());
        }
        throw;
    }
    results.commit(recorder.finish(), true);
}

std::vector<Job> search_jobs(const Observations& observations, const Settings& settings,
                             const std::function<void(std::size_t, const Slot&)>& run) {
    const auto shared = std::make_shared<const Settings>(settings);
    std::vector<Job> jobs;
    for (const auto& files : observations) {
        jobs.push_back({files.front().string(), files.front().stem().string(),
                        [run, number = jobs.size()](const Slot& slot) { run(number, slot); }, shared, files});
    }
    return jobs;
}

std::vector<Settings> worker_settings(const Settings& settings, const Workload& load) {
    if (load.bytes.size() < 2) return {settings};
    const std::int64_t largest = std::max<std::int64_t>(std::ranges::max(load.bytes), 1);
    std::int64_t count = std::min(std::ssize(load.gpus) * searchers_per_gpu(settings, load), std::ssize(load.bytes));
    if (load.gpus.empty() && largest <= short_bytes) {
        // No more than can be kept busy while the largest is searched.
        count = std::min({std::int64_t{load.cores}, std::reduce(load.bytes.begin(), load.bytes.end()) / largest,
                          most_memory / std::max<std::int64_t>(load.memory, 1)});
    }
    if (count < 2) return {settings};
    std::vector<Settings> all(count, settings);
    for (std::int64_t i = 0; i < count; ++i) {
        all[i].threads = std::max<std::int64_t>((load.cores + i) / count, 1);
        // One that shares a GPU mostly waits, and then wants many threads at once.
        if (count > std::ssize(load.gpus) && !load.gpus.empty()) all[i].threads *= 2;
        all[i].device = load.gpus.empty() ? "cpu" : "cuda:" + std::to_string(load.gpus[i % load.gpus.size()].gpu);
    }
    if (!load.gpus.empty()) all.front().device = settings.device;  // with auto, it may yet fall back to the CPU
    return all;
}

SearchPool::SearchPool(const Settings& settings, Searcher& own, const Observations& observations)
    : settings_(settings),
      own_(own),
      jobs_(search_jobs(observations, settings, [this](std::size_t job, const Slot& slot) {
          const Provenance provenance{settings_, jobs_[job].files};
          Searcher& searcher = searchers_.empty() ? own_ : *searchers_[slot.worker];
          search_into(slot, searcher, *open_observation(provenance.files, input_options(settings_)), provenance);
      })) {}

std::unique_ptr<Source> SearchPool::open_largest(std::vector<std::size_t> jobs,
                                                 const std::vector<std::int64_t>& bytes) const {
    std::ranges::stable_sort(jobs, std::greater{}, [&](std::size_t job) { return bytes[job]; });
    for (const std::size_t job : jobs) {
        try {
            return open_observation(jobs_[job].files, input_options(settings_));
        } catch (const Error&) {
            continue;  // it fails again in its turn
        }
    }
    return nullptr;
}

std::size_t SearchPool::prepare_for(std::span<const std::size_t> which) {
    if (which.size() < 2) return 1;
    Workload load;
    load.cores = thread_count(settings_);
    std::vector<std::int64_t> bytes(jobs_.size());
    for (const std::size_t job : which) load.bytes.push_back(bytes[job] = bytes_of(jobs_[job].files));
    const std::unique_ptr<Source> largest = open_largest({which.begin(), which.end()}, bytes);
    if (!largest) return 1;
    const Header& header = largest->header();
    const double work = work_of(header, header.samples, settings_) * static_cast<double>(which.size());
    if (settings_.device != "cpu" && (settings_.device != "auto" || !is_small(work, settings_))) {
        auto memory = std::async(std::launch::async, [&] { return memory_for(*largest, settings_, "cuda"); });
        find_gpus(settings_.device, load);
        load.memory = memory.get();
    }
    if (load.gpus.empty() && load.cores > 1) load.memory = memory_for(*largest, settings_, "cpu");
    const std::vector<Settings> settings = worker_settings(settings_, load);
    return settings.size() > 1 ? prepare(settings) : 1;
}

std::size_t SearchPool::prepare(std::span<const Settings> settings) {
    for (const Settings& own : settings) searchers_.push_back(std::make_unique<Searcher>(own));
    return searchers_.size();
}

}  // namespace hd
