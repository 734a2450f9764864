#include "pipeline/input/files/formats.hpp"

#include <algorithm>
#include <array>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/dada.hpp"
#include "pipeline/input/files/hdf5_filterbank.hpp"
#include "pipeline/input/files/joined.hpp"
#include "pipeline/input/files/presto_series.hpp"
#include "pipeline/input/files/psrfits.hpp"
#include "pipeline/input/files/sigproc.hpp"

namespace hd::input {
namespace {

using namespace std::string_view_literals;

enum class Format : std::uint8_t { sigproc, psrfits, dada, hdf5, presto };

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
         {" Data file name without suffix", "PRESTO's description of a time series. Name the .dat"},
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
    if (head.starts_with("\x89HDF")) return Format::hdf5;
    if (is_dada(head)) return Format::dada;
    if (is_presto_series(file.name())) return Format::presto;
    refuse(file.name(),
           "this is {}. SIGPROC and HDF5 filterbanks, search-mode PSRFITS, DADA files, and PRESTO's .dat beside its "
           ".inf can be searched.",
           what_else(head));
}

/// DADA files that count their bytes from one origin are read together.
std::vector<Paths> by_origin(std::span<const std::filesystem::path> files) {
    std::vector<Paths> runs;
    Piece last;
    for (const auto& file : files) {
        const Piece piece = piece_of(file);
        if (runs.empty() || !same_origin(last, piece)) runs.emplace_back();
        runs.back().push_back(file);
        last = piece;
    }
    return runs;
}

}  // namespace

Piece piece_of(const std::filesystem::path& path) {
    File file(path);
    switch (format_of(file)) {
        case Format::sigproc:
            return sigproc_piece(file);
        case Format::psrfits:
            return describe_psrfits(std::move(file)).table.piece;
        case Format::dada:
            return dada_piece(file);
        case Format::hdf5:
            return hdf5_piece(file);
        case Format::presto:
            break;
    }
    return presto_piece(file);
}

std::unique_ptr<Source> open_band(std::span<const std::filesystem::path> files, const InputOptions& options) {
    File first(files.front());
    const Format format = format_of(first);
    if (format == Format::psrfits) return open_psrfits(files, options);
    if (files.size() > 1) {
        if (std::vector<Paths> runs = by_origin(files); runs.size() > 1) return join_in_time(std::move(runs), options);
    }
    if (format == Format::dada) return open_dada(files, options);
    if (format == Format::hdf5) return open_hdf5(first, options);
    if (format == Format::presto) return open_presto_series(std::move(first));
    return open_sigproc(std::move(first), options);
}

Paths parts_of_concatenated(const std::filesystem::path& path) {
    if (whole_file(path) != path) return {path};
    const File file(path);
    const Format format = format_of(file);
    std::vector<std::int64_t> ends;
    if (format == Format::sigproc) ends = later_sigproc_headers(file);
    if (format == Format::dada) ends = later_dada_headers(file);
    if (ends.empty()) return {path};
    ends.push_back(file.size());
    Paths parts;
    for (std::int64_t begin = 0; const std::int64_t end : ends)
        parts.emplace_back(name_of_part(path.string(), std::exchange(begin, end), end));
    return parts;
}

}  // namespace hd::input
