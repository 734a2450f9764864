#include "pipeline/results/labels/read_labels.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using input::ColumnIndex;
using input::TableRow;

constexpr std::string_view label_needs =
    "It needs the columns label and either id or time_s and dm, as the report saves them; or FETCH's candidate and "
    "probability.";

/// What a row says of its candidate. Spreadsheets round, so the numbers need only be near.
struct Description {
    std::string file{}, folder{};
    std::optional<double> id{}, beam{}, mjd{}, start_mjd{}, time_s{}, dm{}, snr{};
};

/// From a name such as cand_tstart_60000.0_tcand_2.03_dm_475.3_snr_16.8.h5.
Description description_of(std::string_view fetch_name) {
    const std::string name = fs::path(fetch_name).stem().string();
    const std::vector<std::string_view> words = input::words(name, "_");
    const auto after = [&](std::string_view key) {
        const auto found = std::ranges::find(words, key);
        return words.end() - found < 2 ? std::nullopt : input::to_number(found[1]);
    };
    return {.beam = after("beam"),
            .start_mjd = after("tstart"),
            .time_s = after("tcand"),
            .dm = after("dm"),
            .snr = after("snr")};
}

std::string label_of(const TableRow& row, ColumnIndex column) {
    const std::string word = input::lower_case(row.text(column));
    const std::optional<double> number = row.try_number(column);
    if (word == "real" || word == "true" || number == 1) return "real";
    if (word == "interference" || word == "rfi" || word == "noise" || word == "false" || number == 0)
        return "interference";
    if (!word.empty()) row.refuse_field(column, "the label", "real or interference");
    return {};
}

class CandidateIndex {
public:
    explicit CandidateIndex(std::span<LabelledRun> runs) {
        for (LabelledRun& run : runs) {
            for (Candidate& candidate : run.candidates) {
                by_time_.emplace(candidate.time_s, Entry{&run, &candidate});
                by_id_.emplace(candidate.id, Entry{&run, &candidate});
            }
        }
    }

    /// A time and a DM outlast a replay, which numbers the candidates anew. Without them the id must do.
    [[nodiscard]] Candidate* find(const Description& said, const TableRow& row) const {
        constexpr double time_play_s = 0.1;
        std::vector<Entry> found;
        const auto collect = [&](const std::multimap<double, Entry>& index, double key, double play) {
            for (auto next = index.lower_bound(key - play); next != index.end() && next->first <= key + play; ++next) {
                if (fits(said, next->second)) found.push_back(next->second);
            }
        };
        const auto is_in_folder = [&](const Entry& entry) { return entry.run->folder == said.folder; };
        if (said.time_s && said.dm) {
            collect(by_time_, *said.time_s, time_play_s);
        } else if (said.id) {
            collect(by_id_, *said.id, 0);
            if (!said.folder.empty()) std::erase_if(found, std::not_fn(is_in_folder));
        }
        const auto prefer = [&](auto is_better) {
            if (std::ranges::any_of(found, is_better)) std::erase_if(found, std::not_fn(is_better));
        };
        prefer(is_in_folder);
        prefer([&](const Entry& entry) { return entry.run->header.file == said.file; });
        prefer([&](const Entry& entry) { return static_cast<double>(entry.candidate->id) == said.id; });
        prefer([&](const Entry& entry) { return std::abs(entry.candidate->dm - said.dm.value_or(0)) < 1e-5; });
        prefer([](const Entry& entry) { return entry.candidate->reason.empty(); });
        if (found.size() > 1) {
            input::refuse(
                row.place(),
                "this could be a candidate of {} or of {}. Add the column folder, or name only the run that is meant.",
                found[0].run->folder, found[1].run->folder);
        }
        return found.empty() ? nullptr : found.front().candidate;
    }

private:
    struct Entry {
        const LabelledRun* run;
        Candidate* candidate;
    };

    static bool fits(const Description& said, const Entry& entry) {
        const Header& header = entry.run->header;
        const Candidate& c = *entry.candidate;
        const auto near = [](std::optional<double> given, double value, double play) {
            return !given || std::abs(*given - value) <= play;
        };
        return (said.file.empty() || fs::path(said.file).filename() == fs::path(header.file).filename()) &&
               near(said.beam, header.beam, 0) && near(said.mjd, mjd_of(header.start, c.time_s), 1e-4) &&
               near(said.start_mjd, mjd_of(header.start, 0), 1e-7) && near(said.dm, c.dm, 0.051) &&
               near(said.snr, c.snr, 0.051) && near(said.time_s, c.time_s, said.start_mjd ? HUGE_VAL : 0.0051);
    }

    std::multimap<double, Entry> by_time_, by_id_;
};

}  // namespace

std::size_t read_labels(const fs::path& table, std::span<LabelledRun> runs) {
    const CandidateIndex index(runs);
    ColumnIndex label, fetch_name, probability, file, folder, id, beam, mjd, time_s, dm;
    const auto accept = [&](const input::TableHead& head) {
        const auto find = [&](std::string_view name) { return head.find({name}); };
        label = find("label"), fetch_name = find("candidate"), probability = find("probability");
        file = find("file"), folder = find("folder"), id = find("id"), beam = find("beam"), mjd = find("mjd");
        time_s = find("times"), dm = find("dm");
        if (!fetch_name) probability.reset();
        if (!probability && !(label && (id || (time_s && dm)))) return false;
        for (const ColumnIndex column : {label, probability, file, folder, id, time_s, dm}) head.check_unique(column);
        return true;
    };
    std::size_t named = 0;
    std::size_t strangers = 0;
    std::string first_stranger;
    const auto visit = [&](const TableRow& row) {
        const auto number = [&](ColumnIndex column, std::string_view what) {
            return row.text(column).empty() ? std::nullopt : std::optional(row.number(column, what, -1e18, 1e18));
        };
        const Description said =
            probability ? description_of(row.text(fetch_name))
                        : Description{.file = std::string(row.text(file)),
                                      .folder = (fs::path(row.text(folder)) / "").parent_path().filename().string(),
                                      .id = number(id, "the id"),
                                      .beam = number(beam, "the beam"),
                                      .mjd = number(mjd, "the MJD"),
                                      .time_s = number(time_s, "the time"),
                                      .dm = number(dm, "the DM")};
        Candidate* candidate = index.find(said, row);
        if (candidate == nullptr) {
            if (strangers++ == 0) first_stranger = row.place();
            return;
        }
        ++named;
        if (probability) {
            candidate->fetch = static_cast<float>(row.number(probability, "the probability", 0, 1));
        } else {
            candidate->label = label_of(row, label);
        }
    };
    if (input::read_table(table, label_needs, accept, visit) != input::TableFound::table)
        input::refuse(table.string(), "it is not a table of labels. {}", label_needs);
    if (named == 0)
        input::refuse(table.string(), "none of its rows is a candidate of this run. Name the run that it is of.");
    if (strangers > 0)
        spdlog::warn("{} of the rows name no candidate of this run, and are left out. The first is {}.", strangers,
                     first_stranger);
    return named;
}

std::vector<LabelledRun> labelled_runs(std::span<const fs::path> stores, std::span<const std::string> tables) {
    std::vector<LabelledRun> runs;
    for (const fs::path& path : stores) {
        const Store store(path);
        runs.push_back({store.origin().header, store.candidates(), stem_of_store(path)});
    }
    for (const std::string& table : tables) spdlog::info("{} names {} candidates.", table, read_labels(table, runs));
    return runs;
}

}  // namespace hd
