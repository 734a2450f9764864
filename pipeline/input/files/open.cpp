// Tells which files belong together. Files that follow each other make a band, and bands that begin together make an
// observation.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "hd/input.hpp"
#include "hd/run.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/joined.hpp"

namespace hd::input {
namespace {

/// A file, or several that belong together.
struct FileSet {
    std::size_t index;  ///< of its first-named file, among all
    Piece piece;        ///< of its first file
    Paths files;
};
using FileSets = std::vector<FileSet>;

/// A path without the counters in its name: the last run of digits, and in DADA names the byte offset before it.
std::string series_of(const std::filesystem::path& path) {
    std::string stem = path.stem().string();
    if (path.extension() == ".dada") stem = std::filesystem::path(stem).stem().string();
    while (!stem.empty() && is_digit(stem.back())) stem.pop_back();
    return (path.parent_path() / stem).string();
}

/// Each class of `sets` with one key, in their order.
template <typename Key>
std::vector<FileSets> classes_by(FileSets sets, const Key& key) {
    std::map<std::string, FileSets> by_key;
    for (FileSet& set : sets) by_key[key(set)].push_back(std::move(set));
    std::vector<FileSets> classes;
    classes.reserve(by_key.size());
    for (auto& [name, alike] : by_key) classes.push_back(std::move(alike));
    return classes;
}

/// Cuts `sets` between any neighbours that are `apart`.
template <typename Apart>
std::vector<FileSets> cut_where(FileSets sets, const Apart& apart) {
    std::vector<FileSets> runs;
    for (FileSet& set : sets) {
        if (runs.empty() || apart(runs.back().back().piece, set.piece)) runs.emplace_back();
        runs.back().push_back(std::move(set));
    }
    return runs;
}

/// Files that overlap are copies, or beams that their headers do not tell apart. Then their folders must, or their
/// names; if neither does, each stays alone.
std::vector<FileSets> without_overlaps(FileSets sets, bool (*overlap)(const Piece&, const Piece&), int tries = 0) {
    if (std::ranges::adjacent_find(sets, overlap, &FileSet::piece) == sets.end()) return {std::move(sets)};
    const auto key = [&](const FileSet& set) {
        if (tries == 0) return set.files.front().parent_path().string();
        return tries == 1 ? series_of(set.files.front()) : std::to_string(set.index);
    };
    std::vector<FileSets> clear;
    for (FileSets& alike : classes_by(std::move(sets), key))
        std::ranges::move(without_overlaps(std::move(alike), overlap, tries + 1), std::back_inserter(clear));
    return clear;
}

FileSet merged(const FileSets& sets) {
    FileSet all{std::ranges::min_element(sets, {}, &FileSet::index)->index, sets.front().piece, {}};
    for (const FileSet& set : sets) std::ranges::copy(set.files, std::back_inserter(all.files));
    return all;
}

void sort_by_time(FileSets& sets) {
    std::ranges::stable_sort(sets, {}, [](const FileSet& set) {
        return std::pair(seconds_between({}, set.piece.origin) + set.piece.begin_s, set.piece.begin_s);
    });
}

void sort_by_frequency(FileSets& sets) {
    std::ranges::stable_sort(sets, {}, [](const FileSet& set) { return set.piece.low_mhz; });
}

/// Sub-bands, sorted by frequency, are laid out in the direction of their own channels.
void put_in_channel_order(FileSets& bands) {
    if (bands.front().piece.descending) std::ranges::reverse(bands);
}

FileSets join_stretches(FileSets files) {
    const auto key = [](const FileSet& set) { return set.piece.setup + std::to_string(set.piece.band); };
    const auto apart = [](const Piece& a, const Piece& b) { return !why_not_next(a, b).empty(); };
    FileSets bands;
    sort_by_time(files);
    for (FileSets& alike : classes_by(std::move(files), key)) {
        for (FileSets& clear : without_overlaps(std::move(alike), overlap_in_time)) {
            for (const FileSets& run : cut_where(std::move(clear), apart)) bands.push_back(merged(run));
        }
    }
    return bands;
}

/// Sub-bands may be missing, but bands that lie further apart than all are wide come from different receivers.
void add_sub_bands(FileSets bands, FileSets& observations) {
    double total_mhz = 0;
    for (const FileSet& band : bands) total_mhz += band.piece.high_mhz - band.piece.low_mhz;
    const auto apart = [&](const Piece& a, const Piece& b) {
        return b.low_mhz - a.high_mhz > total_mhz || !why_not_higher(a, b).empty();
    };
    for (FileSets& run : cut_where(std::move(bands), apart)) {
        put_in_channel_order(run);
        const FileSet& joined = observations.emplace_back(merged(run));
        if (joined.files.size() == 1) continue;
        spdlog::info("{}: joined with {} more {} into one observation, {}. --no-join keeps them apart.",
                     joined.files.front().string(), joined.files.size() - 1, joined.files.size() > 2 ? "files" : "file",
                     run.size() > 1 ? fmt::format("of {} sub-bands", run.size()) : "in order of time");
    }
}

FileSets join_sub_bands(FileSets bands) {
    const auto key = [](const FileSet& set) { return set.piece.setup + set.piece.pointing; };
    FileSets observations;
    sort_by_time(bands);
    for (FileSets& alike : classes_by(std::move(bands), key)) {
        for (FileSets& together : cut_where(std::move(alike), std::not_fn(begin_together))) {
            sort_by_frequency(together);
            for (FileSets& clear : without_overlaps(std::move(together), overlap_in_frequency))
                add_sub_bands(std::move(clear), observations);
        }
    }
    return observations;
}

/// Refuses neighbours for which `why_not` gives a reason.
void check_neighbours(const FileSets& sets, std::string (*why_not)(const Piece&, const Piece&)) {
    for (std::size_t i = 1; i < sets.size(); ++i) {
        if (const std::string why = why_not(sets[i - 1].piece, sets[i].piece); !why.empty()) {
            refuse(sets[i].files.front().string(), "it does not continue {}: {}. Search them separately.",
                   sets[i - 1].files.front().string(), why);
        }
    }
}

/// The files of each band of one observation. Refuses files that are not one observation.
std::vector<Paths> bands_of(std::span<const std::filesystem::path> files) {
    FileSets sets;
    for (const auto& file : files) sets.push_back({sets.size(), piece_of(file), {file}});
    sort_by_time(sets);
    FileSets bands;
    const auto key = [](const FileSet& set) { return std::to_string(set.piece.band); };
    for (const FileSets& band : classes_by(std::move(sets), key)) {
        check_neighbours(band, why_not_next);
        bands.push_back(merged(band));
    }
    sort_by_frequency(bands);
    check_neighbours(bands, why_not_higher);
    put_in_channel_order(bands);
    std::vector<Paths> paths;
    for (FileSet& band : bands) paths.push_back(std::move(band.files));
    return paths;
}

}  // namespace
}  // namespace hd::input

namespace hd {

InputOptions input_options(const Settings& settings) {
    InputOptions options{.join = settings.join};
    if (settings.signedness != "auto") options.signed_samples = settings.signedness == "signed";
    if (settings.bit_order != "auto") options.high_bits_first = settings.bit_order == "high";
    if (settings.intensity != "auto") options.summed_products = settings.intensity == "sum" ? 2 : 1;
    return options;
}

std::vector<std::vector<std::filesystem::path>> group_observations(std::span<const std::filesystem::path> files,
                                                                   const InputOptions& options) {
    using namespace input;
    FileSets joinable;
    FileSets observations;
    const auto add = [&](const std::filesystem::path& file) {
        FileSet set{joinable.size() + observations.size(), {}, {file}};
        try {
            if (options.join) set.piece = piece_of(file);
        } catch (const InputError&) {
            set.piece = {};  // it fails again when it is opened
        }
        (set.piece.setup.empty() ? observations : joinable).push_back(std::move(set));
    };
    for (const auto& file : files) {
        try {
            const Paths parts = parts_of_concatenated(file);
            if (parts.size() > 1) spdlog::info("{} holds {} files end to end.", file.string(), parts.size());
            std::ranges::for_each(parts, add);
        } catch (const InputError&) {
            add(file);
        }
    }
    std::ranges::move(join_sub_bands(join_stretches(std::move(joinable))), std::back_inserter(observations));
    std::ranges::sort(observations, {}, &FileSet::index);
    std::vector<Paths> groups;
    groups.reserve(observations.size());
    for (FileSet& observation : observations) groups.push_back(std::move(observation.files));
    return groups;
}

std::unique_ptr<Source> open_observation(std::span<const std::filesystem::path> files, const InputOptions& options) {
    using namespace input;
    if (files.empty()) throw InputError("There is no file to open. Name at least one.");
    if (files.size() == 1) return open_band(files, options);
    const std::vector<Paths> bands = bands_of(files);
    return bands.size() == 1 ? open_band(bands.front(), options) : join_in_frequency(bands, options);
}

}  // namespace hd
