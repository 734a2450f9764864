// A replay works in a copy of the store, which thereby becomes a whole run that can be replayed in its turn.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "hd/error.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/batch/replay/jobs.hpp"
#include "pipeline/batch/replay/rules.hpp"
#include "pipeline/results/store/searched_data.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/candidate_finder.hpp"
#include "pipeline/search/device/choice.hpp"
#include "pipeline/search/group/grouping.hpp"
#include "pipeline/search/measure/constants.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Groups whose cut-outs are loaded together.
constexpr std::size_t groups_together = 1024;

/// The plan covers what was searched, however far the replay narrows it.
Plan plan_for(const Origin& origin, Settings settings) {
    settings.dm_min = origin.searched.dm_min;
    settings.dm_max = origin.searched.dm_max;
    settings.width_max = origin.searched.width_max;
    return {origin.header, Band(origin.header, origin.extent.user_mask), {}, origin.extent.samples, settings};
}

bool groups_alike(const Settings& a, const Settings& b) {
    return a.group == b.group && a.group_time == b.group_time && a.group_dm == b.group_dm &&
           a.group_width == b.group_width;
}

bool sifts_alike(const Settings& a, const Settings& b) {
    return groups_alike(a, b) && a.threshold == b.threshold && a.dm_min == b.dm_min && a.dm_max == b.dm_max &&
           a.width_max == b.width_max && a.weights.empty() && b.weights.empty();
}

/// Adds new measurements to a store.
class Remeasured final : public Sink {
public:
    Remeasured(Store& store, Sink& watcher) : store_(store), watcher_(watcher), events_(store.last_event()) {}

    void take(const Records& records) override {
        Records own{.measurements = records.measurements};
        for (Measurement& measurement : own.measurements) {
            for (Event& event : measurement.events) event.candidate.event += events_;
        }
        store_.add(own);
        const Extent& extent = store_.origin().extent;
        watcher_.progress(records.end_sample - extent.first_sample, extent.samples);
    }

private:
    Store& store_;
    Sink& watcher_;
    std::int64_t events_;
};

class Replay {
public:
    /// `from` is the stored run, and `to` its copy.
    Replay(const std::string& name, const Store& from, Store& to, const Settings& settings, Sink& sink)
        : name_(name),
          from_(from),
          to_(to),
          origin_(from.origin()),
          settings_(settings),
          sink_(sink),
          plan_(plan_for(origin_, settings)),
          summary_(from.summary()),
          measurements_(from.measurements()) {}

    Summary run(const fs::path& data_folder) {
        double group_s = 0;
        double measure_s = 0;
        double sift_s = 0;
        std::vector<Group> groups;
        {
            const Stopwatch stopwatch(group_s);
            groups = group();
            summary_.groups = std::ssize(groups);
            to_.add({.groups = groups});
        }
        {
            const Stopwatch stopwatch(measure_s);
            measure_missing(groups, data_folder);
        }
        {
            const Stopwatch stopwatch(sift_s);
            find_candidates(std::move(groups));
        }
        sift_background();
        summary_.stage_s = {{"group", group_s}, {"measure", measure_s}, {"sift", sift_s}};
        return summary_;
    }

private:
    /// Also passes on the masks.
    std::vector<Group> group() {
        const bool again = !from_.complete() || !groups_alike(settings_, from_.settings());
        const Device device = grouping_device(settings_, again ? summary_.hits : 0);
        summary_.device = describe(device);
        Grouping grouping(plan_, device);
        std::vector<Group> groups = again ? std::vector<Group>() : from_.groups();
        const auto close = [&](double until) {
            for (int scale = 0; scale < plan_.scales(); ++scale) grouping.close(scale, until, groups);
        };
        std::int64_t done = 0;
        from_.each_stretch(again, [&](const Records& records) {
            sink_.masked(records.masks);
            grouping.add(records.hits);
            close(records.hits_until);
            sink_.progress(done += std::ssize(records.hits), summary_.hits);
        });
        close(HUGE_VAL);
        return groups;
    }

    /// The background is not searched again. What the new limits leave out stays, with a reason, for a later replay.
    void sift_background() {
        const ScoreModel model = ScoreModel::load(settings_.weights);
        for (Candidate& c : summary_.background.candidates) {
            const bool raised = settings_.threshold > origin_.searched.threshold;
            const double needed = settings_.threshold + (c.features.band_share < 1 ? sub_band_margin : 0);
            c.features.score = model.score(c);
            c.reason = raised && c.snr < needed ? "out-of-range" : "";
            apply_limits(c, settings_, origin_.searched);
        }
        if (summary_.background.seconds > 0 && settings_.threshold < origin_.searched.threshold) {
            spdlog::warn(
                "{}: the background holds nothing below S/N {}, so false_per_hour is too low for fainter candidates.",
                name_, origin_.searched.threshold);
        }
    }

    /// A group that fell short of a higher threshold may yet reach this one.
    [[nodiscard]] bool is_measured(const Group& group) const {
        const auto found = measurements_.find(group.best);
        return found != measurements_.end() &&
               (!found->second.events.empty() || found->second.threshold <= settings_.threshold);
    }

    void measure_missing(const std::vector<Group>& groups, const fs::path& data_folder) {
        Triage triage(plan_);
        triage.add(groups);
        std::vector<Group> crowded;
        std::vector<Group> missing = triage.close(std::vector(plan_.scales(), HUGE_VAL), crowded);
        std::erase_if(missing, [&](const Group& group) { return is_measured(group); });
        if (missing.empty()) return;
        std::unique_ptr<Source> source;
        try {
            source = open_data(origin_, data_folder);
        } catch (const InputError& error) {
            return spdlog::warn(
                "{}: {} groups cannot be measured: {}. Those above the threshold keep their best hits' values, with "
                "measured = 0.",
                name_, missing.size(), error.what());
        }
        spdlog::info("{}: measuring {} groups in {}.", name_, missing.size(), source->header().file);
        Remeasured sink(to_, sink_);
        summary_.device = Searcher(plan_.settings).measure(*source, origin_.extent, missing, sink);
        measurements_ = to_.measurements();
    }

    /// Appends those of a group's events that reach the threshold; or if it was never measured, its best hit.
    void add_events(const Group& group, std::vector<Event>& events) const {
        const auto stored = measurements_.find(group.best);
        if (!is_measured(group)) {
            const auto [first, end] = plan_.band.coarse_between(group.best.delay_top, group.best.delay_bottom);
            const double needed =
                settings_.threshold + (end - first == plan_.band.coarse_count() ? 0 : sub_band_margin);
            if (group.best.snr < static_cast<float>(needed)) return;
            Event& event = events.emplace_back(unmeasured(plan_.band, group, needed));
            // A hit above a threshold that its group then fell short of is known to overstate.
            if (stored == measurements_.end() || group.best.snr < stored->second.threshold) return;
            event.footprint.clear();
            event.candidate.reason = "doubtful";
            return;
        }
        const auto rise = static_cast<float>(settings_.threshold - stored->second.threshold);
        for (Event event : stored->second.events) {
            event.threshold += rise;
            event.candidate.members = group.members;
            if (rise > 0 && event.candidate.snr < event.threshold) continue;
            to_.fill(event, plan_.band.coarse.size());
            if (event.footprint.empty()) event.footprint = unmeasured(plan_.band, group, 0).footprint;
            events.push_back(std::move(event));
        }
    }

    /// The runs of a stream share the hits around their joints, and a candidate belongs to the one that holds its time.
    [[nodiscard]] std::function<bool(const Candidate&)> ownership() const {
        if (!origin_.files.empty()) return [](const Candidate&) { return true; };
        const Extent& extent = origin_.extent;
        const double tsamp = origin_.header.tsamp;
        const double from_s = extent.first_sample > 0 ? static_cast<double>(extent.first_sample) * tsamp : -HUGE_VAL;
        const double to_s = static_cast<double>(extent.first_sample + extent.samples) * tsamp;
        std::set<std::int64_t> listed;  // after a loss, a run may hold the end of a sweep that began before it
        for (const Candidate& candidate : from_.candidates()) {
            if (candidate.event > 0) listed.insert(candidate.event);
        }
        return [=](const Candidate& c) { return (c.time_s >= from_s && c.time_s < to_s) || listed.contains(c.event); };
    }

    void find_candidates(std::vector<Group> groups) {
        const auto is_own = ownership();
        CandidateFinder finder(plan_, false, [&](std::span<const Group> chosen, Records& /*records*/) {
            std::vector<Event> events;
            for (const Group& group : chosen) add_events(group, events);
            return events;
        });
        const auto end_of = [&](const Group& group) { return plan_.sweep_end(group.best.time, group.best.dm); };
        std::ranges::stable_sort(groups, {}, end_of);
        for (std::span<const Group> rest = groups; !rest.empty();) {
            const auto some = rest.first(std::min(rest.size(), groups_together));
            rest = rest.subspan(some.size());
            Records records{.groups = {some.begin(), some.end()}};
            finder.take(std::vector(plan_.scales(), rest.empty() ? HUGE_VAL : end_of(rest.front())), records);
            for (Candidate& candidate : records.candidates) {
                if (!is_own(candidate)) continue;
                candidate.id = summary_.accepted + summary_.rejected + 1;
                apply_limits(candidate, settings_, origin_.searched);
                publish(candidate, to_, sink_, summary_);
            }
            sink_.progress(std::ssize(groups) - std::ssize(rest), std::ssize(groups));
        }
    }

    const std::string& name_;
    const Store& from_;
    Store& to_;
    const Origin& origin_;
    const Settings& settings_;
    Sink& sink_;
    Plan plan_;
    Summary summary_;
    std::map<Hit, Measurement, HitOrder> measurements_;
};

}  // namespace

void replay_store(const fs::path& path, const ReplayOptions& options, const Slot& slot) {
    const std::string name = path.string();
    Store from(path);
    const Origin& origin = from.origin();
    if (origin.header.channels() == 0) {
        throw InputError(name + " was made from another tool's table. Replay that table instead.");
    }
    const Settings settings = replay_settings(name, origin, from.settings(), options);
    const bool complete = from.complete();
    if (!complete) {
        spdlog::warn("{}: the search did not finish. Replaying the {:.2f} s that it had read.", name,
                     from.summary().seconds_read);
    }
    if (settings.threshold < origin.searched.threshold) {
        spdlog::info("{}: hits were kept from S/N {:.2f}, so some events below {} are missed that a search would find.",
                     name, origin.extent.trigger, origin.searched.threshold);
    }
    Results results(slot, origin.header, {settings, {&path, 1}});
    std::unique_ptr<Store> to;
    Summary summary;
    double wall_s = 0;
    with_threads(settings, [&] {
        const Stopwatch stopwatch(wall_s);
        to = std::make_unique<Store>(results.folder().draft(store_name), from, settings);
        const bool unchanged = complete && sifts_alike(settings, from.settings());
        summary = unchanged ? publish_again(from, *to, results)
                            : Replay(name, from, *to, settings, results).run(options.data_folder);
        if (unchanged) summary.device = describe(Device::cpu());
    });
    summary.wall_s = wall_s;
    results.conclude(std::move(summary));
    results.commit(std::move(to), complete);
}

}  // namespace hd
