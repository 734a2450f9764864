#include "pipeline/results/export/selection.hpp"

#include <oneapi/tbb/parallel_for_each.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

#include "hd/error.hpp"
#include "hd/replay.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/store/searched_data.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Leaves room in a file's name for what follows the stem.
constexpr std::size_t max_stem = 200;

void load(Selected& observation, const ExportSelection& selection, const std::set<std::int64_t>& ids) {
    const Store store(observation.store);
    if (!store.complete()) {
        spdlog::warn("{}: the search has not finished. Exporting what it has found so far.",
                     observation.store.string());
    }
    observation.origin = store.origin();
    observation.seconds_read = store.summary().seconds_read;
    if (selection.instead) {
        const Header& header = observation.origin.header;
        if (header.channels() > 0 && selection.instead->time_s > header.seconds()) {
            throw InputError(fmt::format("{}: an event at {} s lies after the end, at {:.6g} s. Give an earlier time.",
                                         header.file, selection.instead->time_s, header.seconds()));
        }
        observation.candidates = {*selection.instead};
        return;
    }
    for (Candidate& c : store.candidates()) {
        const bool wanted = ids.empty() ? selection.rejected || c.reason.empty() : ids.contains(c.id);
        if (wanted) observation.candidates.push_back(std::move(c));
    }
}

void check_found(std::set<std::int64_t> ids, const std::vector<Selected>& observations) {
    for (const Selected& observation : observations) {
        for (const Candidate& candidate : observation.candidates) ids.erase(candidate.id);
    }
    if (ids.empty()) return;
    throw ConfigError(
        fmt::format("No candidate has the id {}. Take ids from candidates.csv or rejected.csv.", *ids.begin()));
}

/// Of equally bright candidates, the earlier stay.
void keep_brightest(std::vector<Selected>& observations, std::size_t count) {
    std::vector<float> snrs;
    for (const Selected& observation : observations) {
        for (const Candidate& candidate : observation.candidates) snrs.push_back(candidate.snr);
    }
    if (snrs.size() <= count) return;
    std::ranges::sort(snrs, std::greater());
    const float bar = snrs[count];
    auto ties = std::ranges::count(std::span(snrs).first(count), bar);
    for (Selected& observation : observations) {
        std::erase_if(observation.candidates,
                      [&](const Candidate& c) { return c.snr == bar ? ties-- <= 0 : c.snr < bar; });
    }
}

void name_stems(std::vector<Selected>& observations) {
    std::set<std::string> taken;
    std::map<std::string, int> uses;
    for (Selected& observation : observations) {
        const Origin& origin = observation.origin;
        std::string stem =
            origin.files.empty() ? stem_of_store(observation.store) : origin.files.front().path.stem().string();
        stem = one_line(stem.substr(0, max_stem));
        // Such names would be hidden, or be taken for an option or a formula.
        if (stem.empty() || stem.find_first_of(".=+-@ ") == 0) stem.insert(0, "_");
        observation.stem = stem;
        int& use = uses.try_emplace(stem, 1).first->second;
        while (!taken.insert(input::lower_case(observation.stem)).second) {
            observation.stem = fmt::format("{}-{}", stem, ++use);
        }
    }
}

}  // namespace

std::vector<Selected> select_candidates(std::span<const fs::path> runs, const ExportSelection& selection) {
    std::vector<Selected> observations;
    for (const fs::path& run : runs) {
        for (fs::path& store : find_stores(run)) observations.emplace_back().store = std::move(store);
    }
    const std::set ids(selection.ids.begin(), selection.ids.end());
    tbb::parallel_for_each(observations, [&](Selected& observation) { load(observation, selection, ids); });
    check_found(ids, observations);
    for (Selected& observation : observations) {
        std::erase_if(observation.candidates, [&](const Candidate& c) {
            return c.snr < static_cast<float>(selection.min_snr) || c.dm < selection.min_dm || c.dm > selection.max_dm;
        });
    }
    keep_brightest(observations, selection.top);
    name_stems(observations);
    return observations;
}

std::string one_line(std::string text) {
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '_');
    return text;
}

}  // namespace hd
