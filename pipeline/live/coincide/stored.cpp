#include <spdlog/spdlog.h>

#include <algorithm>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/live/coincide/coincide.hpp"
#include "pipeline/live/coincide/recordings.hpp"
#include "pipeline/live/coincide/rows.hpp"
#include "pipeline/results/export/folder.hpp"

namespace hd::beams {
namespace {

using Together = std::vector<Recording*>;

/// The recordings that overlap in time, directly or through others. Each set is in the order of the inputs.
std::vector<Together> find_pointings(std::vector<Recording>& recordings) {
    Together by_time;
    for (Recording& recording : recordings) by_time.push_back(&recording);
    std::ranges::stable_sort(by_time, {}, &Recording::begin_s);
    std::vector<Together> pointings;
    double end_s = -HUGE_VAL;
    for (Recording* recording : by_time) {
        if (recording->begin_s > end_s - least_overlap_s) pointings.emplace_back();
        pointings.back().push_back(recording);
        end_s = std::max(end_s, recording->end_s);
    }
    for (Together& together : pointings) std::ranges::sort(together);
    return pointings;
}

/// Whether two beams have one number at one time. Throws ConfigError if one beam was given twice.
bool numbers_clash(Together together) {
    std::ranges::stable_sort(together, {}, &Recording::begin_s);
    std::map<int, const Recording*> longest;
    bool clash = false;
    for (const Recording* recording : together) {
        const Recording*& other = longest[recording->beam->header.beam];
        if (other != nullptr && recording->begin_s <= other->end_s - least_overlap_s) {
            const bool same = recording->origin == other->origin;
            // Only a store, which names its data's format, tells exactly when it begins and ends.
            if (same && !recording->beam->header.format.empty()) {
                throw ConfigError(fmt::format("{} and {} are both searches of {}, beam {}. Leave one out.", other->name,
                                              recording->name, recording->origin, recording->beam->header.beam));
            }
            clash = clash || !same;
        }
        if (other == nullptr || recording->end_s > other->end_s) other = recording;
    }
    return clash;
}

/// Moves the detections' times to the highest channel of any beam.
void share_top(const Together& together) {
    double top_mhz = 0;
    for (const Recording* recording : together) top_mhz = std::max(top_mhz, recording->beam->top_mhz);
    for (Recording* recording : together) {
        if (recording->beam->top_mhz == 0) continue;
        const double delay = delay_per_dm(std::exchange(recording->beam->top_mhz, top_mhz), top_mhz);
        for (Detection& detection : recording->detections) detection.when_s -= detection.candidate.dm * delay;
    }
}

/// Gives the beams their numbers and positions, and returns what to log about them.
std::string arrange(const Together& together, const Options& options) {
    const bool renumber = numbers_clash(together);
    std::map<std::pair<std::string, int>, int> order;
    std::set<int> numbers;
    for (Recording* recording : together) {
        int& number = recording->beam->header.beam;
        if (renumber) number = order.try_emplace({recording->origin, number}, order.size() + 1).first->second;
        numbers.insert(number);
    }
    const auto pointing = std::make_shared<Pointing>();
    pointing->beams =
        std::max({options.beams, static_cast<int>(numbers.size()), static_cast<int>(options.positions.size())});
    for (const auto& [number, position] : options.positions) pointing->add(position.direction());
    for (Recording* recording : together) {
        Beam& beam = *recording->beam;
        const int number = beam.header.beam;
        beam.key = static_cast<std::uint64_t>(number);
        beam.from_one = number + (numbers.contains(0) || options.positions.contains(0) ? 1 : 0);
        beam.pointing = pointing;
        if (options.positions.empty()) {
            beam.position = pointing_of(beam.header);
            if (beam.position) pointing->add(*beam.position);
        } else if (options.positions.contains(number)) {
            beam.position = options.positions.at(number).direction();
        } else {
            throw InputError(fmt::format("{} is beam {}{}, which the table of positions lacks. Add it.",
                                         recording->name, number, renumber ? " in the order given" : ""));
        }
    }
    if (numbers.size() == 1) return "A beam has no other at its time to be compared with.";
    std::string news = fmt::format("{} beams{}", numbers.size(),
                                   renumber ? ", numbered in the order given because their own numbers repeat" : "");
    if (!pointing->spacing_deg())
        return news + ". Their positions are missing or all alike, so none is distant; see --positions.";
    return news + fmt::format(". Neighbours are within {:.3g} degrees.", *radius_deg(options.rules, *pointing));
}

}  // namespace

Totals coincide_stored(std::span<const std::filesystem::path> inputs, const Options& options,
                       const Destination& destination) {
    if (destination.folder.empty()) throw ConfigError("The folder for the results has no name. Give it one.");
    ExportFolder folder({.folder = destination.folder / "", .overwrite = destination.overwrite}, ".cand", {});
    TextFile kept(folder.add(events_name).draft);
    TextFile rejected(folder.add(rejected_events_name).draft);
    kept.write(event_columns(false));
    rejected.write(event_columns(true));
    std::vector<Recording> recordings = read_recordings(inputs, options.band_mhz);
    Totals totals;
    std::set<std::string> logged;
    for (const Together& together : find_pointings(recordings)) {
        if (const auto [news, is_new] = logged.insert(arrange(together, options)); is_new) spdlog::info("{}", *news);
        share_top(together);
        Matcher matcher(options.rules);
        std::vector<Detection*> detections;
        for (Recording* recording : together) {
            for (Detection& detection : recording->detections) detections.push_back(&detection);
        }
        sort_by_time(detections);
        for (Detection* detection : detections) matcher.add(*detection);
        totals.detections += std::ssize(detections);
        for (const Coincidence& event : matcher.close(std::move(detections))) {
            (event.reason.empty() ? kept : rejected).write(event_line(event));
            ++(event.reason.empty() ? totals.kept : totals.rejected);
        }
    }
    kept.close();
    rejected.close();
    std::map<std::string, std::string> files;
    for (const Recording& recording : recordings) {
        std::string& text = files[recording.stamp];
        for (const Detection& detection : recording.detections) {
            if (detection.candidate.reason.empty()) text += all_line(detection);
        }
    }
    for (const auto& [stamp, text] : files) write_file(folder.add(stamp + "_all.cand").draft, text);
    folder.commit();
    return totals;
}

}  // namespace hd::beams
