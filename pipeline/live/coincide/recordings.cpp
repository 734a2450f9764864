#include "pipeline/live/coincide/recordings.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>

#include "hd/replay.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/live/coincide/messages.hpp"
#include "pipeline/live/coincide/rows.hpp"
#include "pipeline/live/triggers/blocks.hpp"
#include "pipeline/results/foreign/foreign_layout.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd::beams {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view all_ending = "_all.cand";

Recording recording_of(const fs::path& input, const Beam& beam) {
    const double begin_s = on_clock(beam, 0);
    return {.name = input.string(),
            .origin = beam.header.file,
            .beam = std::make_shared<Beam>(beam),
            .begin_s = begin_s,
            .end_s = begin_s,
            .stamp = heimdall_stamp(beam.header)};
}

/// For what does not tell its length. A longer guess could reach into the next observation.
void cover_detections(Recording& recording) {
    for (const Detection& s : recording.detections) recording.end_s = std::max(recording.end_s, s.when_s);
    recording.end_s += 2 * least_overlap_s;
}

Recording read_store(const fs::path& path) {
    const Store store(path);
    const Origin& origin = store.origin();
    if (!store.complete()) spdlog::warn("{}: the search did not finish. Taking what it had found.", path.string());
    Recording recording = recording_of(path, beam_of(origin.header));
    if (!origin.files.empty()) recording.origin = origin.files.front().path.string();
    const Settings& searched = origin.searched;
    const std::vector<float> dms = heimdall_dms(origin.header, {.dm_min = searched.dm_min, .dm_max = searched.dm_max});
    for (Candidate& candidate : store.candidates()) {
        recording.detections.push_back(detection_of(recording.beam, std::move(candidate), dms));
    }
    recording.begin_s += static_cast<double>(origin.extent.first_sample) * origin.header.tsamp;
    recording.end_s = recording.begin_s + store.summary().seconds_read;
    if (origin.header.channels() == 0) cover_detections(recording);
    return recording;
}

/// Files of JSON triggers, in which a beam's lines may lie anywhere, and twice.
class TriggerFiles {
public:
    void add(const fs::path& path) {
        input::for_each_line(input::File(path), [&](std::string_view line, std::int64_t number) {
            if (input::trim(line).empty() || is_verdict(line)) return;
            Trigger trigger = parse_trigger(fmt::format("{}:{}", path.string(), number), input::trim(line));
            if (trigger.beam.marks.early || !fingerprints_.insert(trigger.fingerprint).second) return;
            if (trigger.follows_gap && !std::exchange(warned_, true)) spdlog::warn("{}", rate_complaint(trigger));
            const auto [place, is_new] =
                places_.try_emplace({trigger.beam.key, on_clock(trigger.beam, 0)}, beams_.size());
            auto& [recording, dms] = is_new ? beams_.emplace_back() : beams_[place->second];
            if (is_new) {
                recording = recording_of(path, trigger.beam);
                dms = heimdall_dms(trigger.beam.whole_header(), BlockStyle{}.trials);
            }
            recording.detections.push_back(detection_of(recording.beam, std::move(trigger.candidate), dms));
        });
    }

    void move_to(std::vector<Recording>& recordings) {
        for (auto& [recording, dms] : beams_) cover_detections(recordings.emplace_back(std::move(recording)));
    }

private:
    bool warned_ = false;
    std::unordered_set<std::size_t> fingerprints_;
    std::vector<std::pair<Recording, std::vector<float>>> beams_;  ///< in the order given, with their DM trials
    std::map<std::pair<std::uint64_t, double>, std::size_t> places_;
};

/// A .cand file.
struct Block {
    fs::path path;
    std::string stamp;  ///< empty unless it is named as Heimdall names them
    std::map<int, std::vector<HeimdallRow>> by_beam;
};

Block read_block(const fs::path& path) {
    const std::string stem = path.stem().string();
    const std::string stamp = stem.substr(0, stem.find('_'));
    Block block{path, parse_stamp(stamp) ? stamp : "", {}};
    const std::string_view label = std::string_view(stem).substr(block.stamp.size());
    const int named = input::beam_number(label.substr(label.find_last_not_of("0123456789") + 1));
    input::TableLayout layout;
    input::read_candidate_table(path, layout, [&](const input::TableRow& row) {
        const std::string place = row.place();
        if (layout.format != "heimdall" || layout.roles.size() == 8) {
            input::refuse(place,
                          "this is not Heimdall's .cand layout. Give the folder that `hodr replay` makes of it.");
        }
        const int beam = layout.has(input::Role::beam) ? input::beam_number(row.fields.back()) : named;
        block.by_beam[beam].push_back(parse_row(place, row.fields, row.separator));
    });
    if (block.by_beam.empty()) block.by_beam[named];
    return block;
}

/// A row's time counts from the start of its observation, which no file tells. The first stamp stands in for it, until
/// a block has rows that are too early to belong to the same observation.
void add_blocks(std::vector<Block> blocks, std::pair<double, double> band_mhz, std::vector<Recording>& recordings) {
    std::ranges::stable_sort(blocks, {}, &Block::stamp);
    RowClock clock(band_mhz);
    std::map<std::string, double> earliest_s;
    HeimdallRow latest;
    for (const Block& block : blocks) {
        double& earliest = earliest_s.try_emplace(block.stamp, HUGE_VAL).first->second;
        for (const auto& [number, rows] : block.by_beam) {
            for (const HeimdallRow& row : rows) {
                earliest = std::min(earliest, row.time_s);
                if (row.sample > latest.sample) latest = row;
            }
        }
    }
    clock.tsamp(latest);
    // A stamp is in whole seconds, and a pulse may be reported a little before its block.
    constexpr double slack_s = 3;
    Epoch start;
    const std::size_t first = recordings.size();
    for (const Block& block : blocks) {
        if (const std::optional<Epoch> begun = parse_stamp(block.stamp)) {
            const double since_s = seconds_between(start, *begun);
            if (recordings.size() == first || earliest_s[block.stamp] < since_s - slack_s) start = *begun;
        }
        for (const auto& [number, rows] : block.by_beam) {
            Beam beam{.header = {}, .has_mjd = false};
            beam.header.file = block.path.string();
            beam.header.beam = number;
            beam.header.start = start;
            Recording& recording = recordings.emplace_back(recording_of(block.path, beam));
            for (const HeimdallRow& row : rows) recording.detections.push_back(clock.detection(recording.beam, row));
            cover_detections(recording);
            recording.stamp = block.stamp.empty() ? "hodr" : block.stamp;
            if (!block.stamp.empty())
                recording.origin = fmt::format("{} {}", block.path.parent_path().string(), number);
        }
    }
}

/// Those in a folder; if it has none, those in the folders within it, which may be one for each beam.
std::vector<fs::path> cand_files_in(const fs::path& folder) {
    constexpr auto options =
        fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
    std::array<std::vector<fs::path>, 2> by_depth;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(folder, options, error), end; entry != end; entry.increment(error)) {
        const fs::path& path = entry->path();
        if (entry.depth() > 0) entry.disable_recursion_pending();
        if (path.extension() == ".cand" && !path.string().ends_with(all_ending))
            by_depth[entry.depth()].push_back(path);
    }
    if (error) input::refuse(folder.string(), "it cannot be listed: {}. Name the files.", error.message());
    std::vector<fs::path> files = std::move(by_depth[by_depth[0].empty() ? 1 : 0]);
    std::ranges::sort(files);
    return files;
}

/// The stores or files that an input stands for.
std::vector<fs::path> files_of(const fs::path& input) {
    if (std::error_code unknown; !fs::is_directory(input, unknown)) return {input};
    try {
        return find_stores(input);
    } catch (const InputError&) {
        std::vector<fs::path> files = cand_files_in(input);
        if (files.empty()) throw;
        return files;
    }
}

}  // namespace

std::vector<Recording> read_recordings(std::span<const fs::path> inputs, std::pair<double, double> band_mhz) {
    std::vector<Recording> recordings;
    std::vector<Block> blocks;
    TriggerFiles triggers;
    std::set<fs::path> seen;
    for (const fs::path& input : inputs) {
        for (const fs::path& path : files_of(input)) {
            const std::string head = input::File(path).head(256);
            if (!seen.insert(fs::canonical(path)).second) continue;
            if (Store::recognises(path)) {
                recordings.push_back(read_store(path));
            } else if (head.find('\0') != std::string::npos || head.starts_with("SIMPLE  =")) {
                input::refuse(path.string(),
                              "this holds no candidates. Give the folder that `hodr search` makes of it.");
            } else if (head.find("{\"") < head.find('\n') || path.extension() == ".jsonl") {
                triggers.add(path);
            } else if (inputs.size() > 1 && path.string().ends_with(all_ending)) {
                spdlog::info("Leaving out {}, which is the result of coinciding.", path.string());
            } else {
                blocks.push_back(read_block(path));
            }
        }
    }
    triggers.move_to(recordings);
    if (!blocks.empty() && !recordings.empty()) {
        throw ConfigError(
            fmt::format("{} does not tell its start exactly, so it cannot be compared with {}. Give only "
                        ".cand files, which `hodr export --to heimdall` makes of a run.",
                        blocks.front().path.string(), recordings.front().name));
    }
    add_blocks(std::move(blocks), band_mhz, recordings);
    return recordings;
}

}  // namespace hd::beams
