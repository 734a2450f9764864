// A replay works in a copy of the store, which thereby becomes a whole run that can be replayed in its turn.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/batch/replay/jobs.hpp"
#include "pipeline/batch/replay/rules.hpp"
#include "pipeline/results/store/searched_data.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/back.hpp"
#include "pipeline/search/searcher.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Carries an accepted event without a footprint through the Sifter, which would call it a shadow.
const std::string passed_roughly = "passed";
/// Events whose cut-outs are loaded together.
constexpr std::size_t batch = 1024;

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
          sifter_(make_sifter(plan_, origin_.extent.first_sample)),
          summary_(from.summary()),
          measurements_(from.measurements()) {}

    Summary run(const fs::path& data_folder) {
        double group_s = 0;
        double measure_s = 0;
        double sift_s = 0;
        Triage triage(plan_);
        {
            const Stopwatch stopwatch(group_s);
            const Entry found{.groups = group()};
            summary_.groups = std::ssize(found.groups);
            to_.add(found);
            triage.add(found.groups);
        }
        std::vector<Event> events;
        const std::vector<Group> chosen = triage.close(HUGE_VAL, events);
        {
            const Stopwatch stopwatch(measure_s);
            measure(chosen, data_folder);
        }
        {
            const Stopwatch stopwatch(sift_s);
            gather(chosen, events);
            sift(std::move(events));
        }
        summary_.stage_s = {{"group", group_s}, {"measure", measure_s}, {"sift", sift_s}};
        return summary_;
    }

private:
    /// Also passes on the masks and impulses.
    std::vector<Group> group() {
        const bool again = !from_.complete() || !groups_alike(settings_, from_.settings());
        const Device device = grouping_device(settings_, again ? summary_.hits : 0);
        summary_.device = describe(device);
        Grouping grouper(plan_, device);
        std::vector<Group> groups = again ? std::vector<Group>() : from_.groups();
        const auto close = [&](double until) { std::ranges::copy(grouper.close(until), std::back_inserter(groups)); };
        std::int64_t done = 0;
        from_.each_stretch(again, [&](const Entry& entry) {
            sink_.masked(entry.masks);
            sifter_.add_impulses(entry.impulses);
            grouper.add(entry.hits);
            close(entry.complete_until);
            sink_.progress(done += std::ssize(entry.hits), summary_.hits);
        });
        close(HUGE_VAL);
        return groups;
    }

    /// A group that fell short of a higher threshold may yet reach this one.
    [[nodiscard]] bool is_measured(const Group& group) const {
        const auto found = measurements_.find(group.best);
        return found != measurements_.end() &&
               (!found->second.events.empty() || found->second.threshold <= settings_.threshold);
    }

    void measure(const std::vector<Group>& chosen, const fs::path& data_folder) {
        std::vector<Group> missing = chosen;
        std::erase_if(missing, [&](const Group& group) { return is_measured(group); });
        if (missing.empty()) return;
        std::unique_ptr<Source> source;
        try {
            source = open_data(origin_, data_folder);
        } catch (const InputError& error) {
            return spdlog::warn(
                "{}: {} groups cannot be measured: {}. Those above the threshold keep their best hits' values, with "
                "measured = 0. If the data were moved or copied, name their folder with --data.",
                name_, missing.size(), error.what());
        }
        spdlog::info("{}: measuring {} groups in {}.", name_, missing.size(), source->header().file);
        std::int64_t events = to_.last_event();
        const auto take = [&](std::vector<Measurement> made, std::int64_t done) {
            Entry entry{.measurements = std::move(made)};
            for (Measurement& measurement : entry.measurements) {
                for (Event& event : measurement.events) event.candidate.event = ++events;
            }
            to_.add(entry);
            sink_.progress(done, origin_.extent.samples);
        };
        summary_.device = Machine(plan_.settings).measure(*source, origin_.extent, std::move(missing), take);
        measurements_ = to_.measurements();
    }

    /// Appends the events of the chosen groups that reach the threshold.
    void gather(const std::vector<Group>& chosen, std::vector<Event>& events) const {
        const auto threshold = static_cast<float>(settings_.threshold);
        const auto needed = [&](const Hit& hit) {
            const auto [first, end] = plan_.band.groups_between(hit.delay_top, hit.delay_bottom);
            return threshold + (end - first == plan_.band.group_count() ? 0 : sub_band_margin);
        };
        std::vector<Group> doubtful;
        std::vector<Hit> lenders;
        for (const Group& group : chosen) {
            if (!is_measured(group)) {
                if (group.best.snr < needed(group.best)) continue;
                doubtful.push_back(group);
                lenders.push_back(group.best);
                continue;
            }
            const Measurement& measurement = measurements_.at(group.best);
            const float rise = threshold - static_cast<float>(measurement.threshold);
            for (Event event : measurement.events) {
                event.threshold += rise;
                event.candidate.members = group.members;
                if (rise > 0 && event.candidate.snr < event.threshold) continue;
                lenders.push_back(as_hit(event.candidate));
                events.push_back(std::move(event));
            }
        }
        const RoughSifter rough(std::move(lenders), plan_.tells_dm() ? Plan::local_dm : -1);
        for (const Group& group : doubtful) {
            std::string reason = rough.reason(group.best, needed(group.best));
            // A hit above a threshold that its group then fell short of is known to overstate.
            const auto earlier = measurements_.find(group.best);
            const bool overstates = earlier != measurements_.end() && group.best.snr >= earlier->second.threshold;
            if (reason.empty()) reason = overstates ? "doubtful" : passed_roughly;
            events.push_back(unmeasured(plan_, group, std::move(reason)));
        }
    }

    [[nodiscard]] Hit as_hit(const Candidate& c) const {
        const Band& band = plan_.band;
        const auto delay = [&](double mhz) {
            return static_cast<float>(band.delay.front() + delay_per_dm(mhz, band.freq_mhz.front()));
        };
        return {c.time_s, static_cast<float>(c.dm), c.width_s, c.snr, delay(c.freq_high_mhz), delay(c.freq_low_mhz)};
    }

    void sift(std::vector<Event> events) {
        const auto time_of = [](const Event& event) { return event.candidate.time_s; };
        std::ranges::sort(events, {}, time_of);
        for (std::size_t next = 0; next < events.size();) {
            std::vector<Event> some;
            for (; next < events.size() && some.size() < batch; ++next) {
                Event& event = some.emplace_back(std::move(events[next]));
                if (event.candidate.event > 0) to_.fill(event, plan_.band.groups.size());
            }
            sifter_.add(std::move(some));
            for (Candidate& candidate : sifter_.close(next < events.size() ? time_of(events[next]) : HUGE_VAL)) {
                if (candidate.reason == passed_roughly) candidate.reason.clear();
                apply_limits(candidate, settings_, origin_.searched);
                publish(candidate, static_cast<double>(origin_.extent.first_sample) * plan_.tsamp, summary_);
                to_.add(candidate);
                sink_.candidate(candidate);
            }
            sink_.progress(static_cast<std::int64_t>(next), std::ssize(events));
        }
    }

    const std::string& name_;
    const Store& from_;
    Store& to_;
    const Origin& origin_;
    const Settings& settings_;
    Sink& sink_;
    Plan plan_;
    Sifter sifter_;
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
        summary = Replay(name, from, *to, settings, results).run(options.data_folder);
    });
    summary.wall_s = wall_s;
    results.conclude(std::move(summary));
    results.commit(std::move(to), complete);
}

}  // namespace hd
