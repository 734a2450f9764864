#include "hd/fit.hpp"

#include <spdlog/spdlog.h>
#include <tbb/parallel_for.h>

#include <mutex>

#include "pipeline/analysis/bursts/burst_figure.hpp"
#include "pipeline/analysis/bursts/burst_tables.hpp"
#include "pipeline/analysis/bursts/digitiser.hpp"
#include "pipeline/analysis/bursts/run_data.hpp"
#include "pipeline/results/plot/figure.hpp"
#include "pipeline/results/plot/labels.hpp"
#include "pipeline/results/sources/dm_match.hpp"
#include "pipeline/results/tables/chosen_ids.hpp"
#include "pipeline/results/tables/runs.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd::bursts {
namespace {

namespace fs = std::filesystem;

/// An observation, with the clusters that are to be fitted.
struct Task {
    fs::path store;
    Header header;
    Settings settings;
    std::optional<Timeline> candidates{};  ///< if there are clusters
    std::vector<Cluster> clusters{};
};

class RunFitter {
public:
    RunFitter(std::span<const fs::path> runs, const FitOptions& options)
        : options_(options), stores_(distinct_stores(runs)), ids_(options.ids, options.named_ids, stores_) {
        SourceLinker linker;
        for (const fs::path& path : stores_) plan(path, linker);
        ids_.check_taken();
        if (elsewhere_ > 0) spdlog::info("Leaving out {} candidates that are far from DM {}.", elsewhere_, *options.dm);
        identities_ = linker.identify();
        if (drawing_ && !plot::can_draw()) {
            spdlog::warn("This hodr was built without cairo, so there are tables but no pictures.");
            drawing_ = false;
        }
    }

    FittedRuns run(const Destination& destination) {
        std::vector<std::string> names;
        for (std::size_t i = 0; i < tasks_.size() && drawing_; ++i) {
            for (const Cluster& cluster : tasks_[i].clusters) {
                for (const Candidate& c : cluster.members) names.push_back(picture_name(i, c.id));
            }
        }
        std::vector<std::string_view> views(names.begin(), names.end());
        views.insert(views.end(), {arrivals_name, components_name, bursts_name});
        ResultFolder folder(destination, views);
        BurstTables tables(folder);
        for (std::size_t i = 0; i < tasks_.size(); ++i) {
            try {
                const std::vector<FittedBurst> bursts = fit_observation(i, folder);
                tables.add(bursts, tasks_[i].header, Astrometry(tasks_[i].header, tasks_[i].settings), identities_[i]);
                out_.bursts.insert(out_.bursts.end(), bursts.begin(), bursts.end());
            } catch (const InputError& error) {
                if (tasks_.size() == 1) throw;
                record_failure(out_.observations[i], error);
            }
        }
        if (uncut_ > 0 && uncut_ == cluster_count_)
            throw InputError("None of the bursts has a cut. If the cuts were moved, name their folder with --data.");
        if (uncut_ > 0) spdlog::info("Leaving out {} bursts that have no cut.", uncut_);
        if (out_.bursts.empty() && cluster_count_ > 0)
            throw InputError("None of the observations with bursts could be read.");
        tables.close();
        folder.commit();
        return std::move(out_);
    }

private:
    void plan(const fs::path& path, SourceLinker& linker) {
        const Store store(path);
        const std::size_t index = tasks_.size();
        Task& task = tasks_.emplace_back(path, store.origin().header, store.settings());
        out_.observations.push_back({.file = task.header.file, .folder = {}, .error = {}});
        if (!options_.telescope.empty()) task.settings.telescope = options_.telescope;
        std::vector<Candidate> candidates = store.candidates();
        linker.add(store, candidates);
        std::erase_if(candidates, [&](const Candidate& c) { return !ids_.take(index, c.id) && !c.reason.empty(); });
        if (task.header.channels() == 0) {
            throw InputError(path.string() +
                             " was made of another tool's table, and has no data to fit. Search the data with hodr.");
        }
        const auto is_wanted = [&](const Candidate& c) {
            return c.snr >= options_.min_snr && (ids_.empty() || ids_.holds(index, c.id));
        };
        for (Cluster& cluster :
             find_clusters(task.candidates.emplace(std::move(candidates), task.header), task.header)) {
            if (std::ranges::none_of(cluster.members, is_wanted)) continue;
            const double dm = options_.dm.value_or(cluster.members.front().dm),
                         excess = cluster.members.front().dm - dm;
            if (std::abs(excess) > dm_tolerance(dm, HUGE_VAL) + (excess > 0 ? most_dm_drift(dm) : 0)) {
                elsewhere_ += cluster.members.size();
            } else {
                task.clusters.push_back(std::move(cluster));
            }
        }
        if (task.clusters.empty()) task.candidates.reset();
        cluster_count_ += task.clusters.size();
    }

    [[nodiscard]] std::string picture_name(std::size_t observation, std::int64_t id) const {
        const std::string own = fmt::format("burst-{:06}.{}", id, options_.pictures.format);
        return tasks_.size() == 1 ? own : plot::name_among(observation, tasks_[observation].header.file, own);
    }

    std::vector<FittedBurst> fit_observation(std::size_t index, const ResultFolder& folder) {
        Task& task = tasks_[index];
        if (task.clusters.empty()) return {};
        const Store store(task.store);
        const RunData raw = open_run_data(task.store, store.origin(), options_.data_folder);
        const auto uncut = std::erase_if(task.clusters, [&](const Cluster& cluster) {
            return !raw.has(time_along(cluster.members.front(), task.header.removed_dm, task.header));
        });
        uncut_ += uncut;
        done_ += uncut;
        std::vector<MaskedRegion> masks = options_.mask ? masks_of(store) : store.origin().extent.user_mask;
        std::ranges::copy(raw.gaps, std::back_inserter(masks));
        Data data{*raw.source,
                  masks,
                  *task.candidates,
                  digitised_bits(*raw.source),
                  coherent_dm_of(task.header, task.settings),
                  options_.dm};
        if (options_.radiometer)
            data.unit_jy = options_.radiometer->noise_jy(raw.source->header()) / digitising_efficiency(data.bits);

        std::vector<std::vector<FittedBurst>> by_cluster(task.clusters.size());
        tbb::parallel_for(std::size_t{0}, task.clusters.size(), [&](std::size_t i) {
            const ClusterFit fit(data, task.clusters[i]);
            for (const ClusterFit::Burst& burst : fit.bursts()) {
                by_cluster[i].emplace_back(burst.fitted).observation = index;
                if (drawing_ && !burst.components.empty())
                    draw_burst(folder.draft(picture_name(index, burst.fitted.id)), fit, burst, options_.pictures);
            }
            const std::scoped_lock lock(mutex_);
            options_.progress(static_cast<double>(++done_) / static_cast<double>(cluster_count_));
        });
        std::vector<FittedBurst> bursts;
        for (std::vector<FittedBurst>& own : by_cluster) std::ranges::move(own, std::back_inserter(bursts));
        return bursts;
    }

    const FitOptions& options_;
    std::vector<fs::path> stores_;
    ChosenIds ids_;
    bool drawing_ = options_.pictures.format != "none";
    std::vector<Task> tasks_;
    std::vector<std::vector<Identity>> identities_;  ///< [observation]
    std::size_t cluster_count_ = 0, elsewhere_ = 0, uncut_ = 0;
    std::mutex mutex_;  ///< guards the progress
    std::size_t done_ = 0;
    FittedRuns out_;
};

}  // namespace
}  // namespace hd::bursts

hd::FittedRuns hd::fit_bursts(std::span<const std::filesystem::path> runs, const Destination& destination,
                              const FitOptions& options) {
    Settings machine;
    machine.threads = options.threads;
    machine.telescope = options.telescope;
    validate(machine);
    bursts::validate(options.pictures);
    if (options.radiometer) options.radiometer->validate();
    if (options.dm && !(*options.dm >= 0 && *options.dm <= 1e6))
        throw ConfigError(fmt::format("The DM is {}. Give 0 to 1e6.", *options.dm));
    check_named(destination);
    FittedRuns fitted;
    with_threads(machine, [&] { fitted = bursts::RunFitter(runs, options).run(destination); });
    return fitted;
}
