// Tells formats apart, and which files belong together.

#include <algorithm>
#include <array>
#include <map>

#include "hd/input.hpp"
#include "hd/run.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/dada.hpp"
#include "pipeline/input/files/psrfits.hpp"
#include "pipeline/input/files/sigproc.hpp"

namespace hd::input {
namespace {

using namespace std::string_view_literals;
using Paths = std::vector<std::filesystem::path>;

enum class Format : std::uint8_t { sigproc, psrfits, dada };

/// Says what a file is that holds no format of ours.
std::string_view what_else(std::string_view head) {
    constexpr auto compressed = "a compressed file. Unpack it first"sv;
    constexpr auto signatures = std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"\x1f\x8b", compressed},
         {"BZh", compressed},
         {"\xfd"
          "7zXZ",
          compressed},
         {"\x28\xb5\x2f\xfd", compressed},
         {"PK\x03\x04", compressed},
         {"\x89HDF", "an HDF5 file. Convert it to a filterbank"},
         {"\x93NUMPY", "a NumPy array. Search it from Python, which can be told its axes"},
         {"version https://git-lfs", "a Git LFS pointer. Fetch the data with git lfs pull"}});
    if (head.empty()) return "an empty file";
    for (const auto& [signature, what] : signatures) {
        if (head.starts_with(signature)) return what;
    }
    if (head.size() > 80 && head[8] == '=' && head.find("BLOCSIZE=") != std::string_view::npos) {
        return "a GUPPI raw file of voltages. Make a filterbank of it first";
    }
    const bool text =
        std::ranges::all_of(head, [](unsigned char c) { return c >= ' ' || c == '\t' || c == '\n' || c == '\r'; });
    return text ? "text, not data (a list of files goes after --list)" : "binary data with no header that is known";
}

Format format_of(const File& file) {
    const std::string head = file.head(4096);
    if (is_sigproc(head)) return Format::sigproc;
    if (head.starts_with("SIMPLE  =")) return Format::psrfits;
    if (is_dada(head)) return Format::dada;
    refuse(file.name(), "this is {}. SIGPROC filterbanks, search-mode PSRFITS and DADA files can be searched.",
           what_else(head));
}

/// Nothing for a format that is never split.
std::optional<Piece> piece_of(const std::filesystem::path& path) {
    File file(path);
    const Format format = format_of(file);
    if (format == Format::sigproc) return {};
    return format == Format::dada ? dada_piece(file) : describe_psrfits(std::move(file)).table.piece;
}

struct Member {
    std::size_t index;  ///< among the files as they were named
    Piece piece;
};
using Members = std::vector<Member>;

void sort_by_time(Members& members) { std::ranges::stable_sort(members, earlier, &Member::piece); }

/// A path without the counters in its name: the last run of digits, and in DADA names the byte offset before it.
std::string series_of(const std::filesystem::path& path) {
    std::string stem = path.stem().string();
    if (path.extension() == ".dada") stem = std::filesystem::path(stem).stem().string();
    while (!stem.empty() && is_digit(stem.back())) stem.pop_back();
    return (path.parent_path() / stem).string();
}

/// Cuts files of one set-up, in time order, wherever one does not continue the one before.
void add_chains(const Members& members, std::span<const std::filesystem::path> files,
                std::map<std::size_t, Paths>& groups) {
    for (auto begin = members.begin(); begin != members.end();) {
        auto end = std::adjacent_find(begin, members.end(), [](const Member& a, const Member& b) {
            return !why_apart(a.piece, b.piece).empty();
        });
        if (end != members.end()) ++end;
        Paths& group = groups[std::ranges::min_element(begin, end, {}, &Member::index)->index];
        for (; begin != end; ++begin) group.push_back(files[begin->index]);
    }
}

/// The files of one observation in time order. Refuses files that are not one observation.
Paths in_time_order(std::span<const std::filesystem::path> files) {
    Members members;
    for (std::size_t i = 0; i < files.size(); ++i) {
        auto piece = piece_of(files[i]);
        if (!piece) refuse(files[i].string(), "a SIGPROC file is a whole observation. Open it on its own.");
        members.push_back({i, std::move(*piece)});
    }
    sort_by_time(members);
    Paths ordered{files[members.front().index]};
    for (std::size_t i = 1; i < members.size(); ++i) {
        const std::filesystem::path& file = files[members[i].index];
        if (const std::string why = why_apart(members[i - 1].piece, members[i].piece); !why.empty()) {
            refuse(file.string(), "it does not continue {}: {}. Search them separately.", ordered.back().string(), why);
        }
        ordered.push_back(file);
    }
    return ordered;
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
    std::map<std::size_t, Paths> groups;  // by the first-named file of each
    std::map<std::string, Members> setups;
    for (std::size_t i = 0; i < files.size(); ++i) {
        try {
            if (const auto piece = options.join ? piece_of(files[i]) : std::nullopt) {
                setups[piece->setup].push_back({i, *piece});
            } else {
                groups[i] = {files[i]};
            }
        } catch (const InputError&) {
            groups[i] = {files[i]};
        }
    }
    for (auto& [setup, members] : setups) {
        sort_by_time(members);
        const auto overlap = [](const Member& a, const Member& b) {
            return gap_between(a.piece, b.piece) < -a.piece.slack_s;
        };
        // Files that overlap are copies, or beams that their headers do not tell apart. Then their names must.
        const bool by_name = std::ranges::adjacent_find(members, overlap) != members.end();
        std::map<std::string, Members> series;
        for (Member& member : members)
            series[by_name ? series_of(files[member.index]) : ""].push_back(std::move(member));
        for (const auto& [name, chain] : series) add_chains(chain, files, groups);
    }
    std::vector<Paths> ordered;
    ordered.reserve(groups.size());
    for (auto& [index, group] : groups) ordered.push_back(std::move(group));
    return ordered;
}

std::unique_ptr<Source> open_observation(std::span<const std::filesystem::path> files, const InputOptions& options) {
    using namespace input;
    if (files.empty()) throw InputError("There is no file to open. Name at least one.");
    const Paths ordered = files.size() == 1 ? Paths{files.front()} : in_time_order(files);
    File first(ordered.front());
    const Format format = format_of(first);
    if (format == Format::sigproc) return open_sigproc(std::move(first), options);
    return format == Format::dada ? open_dada(ordered, options) : open_psrfits(ordered, options);
}

}  // namespace hd
