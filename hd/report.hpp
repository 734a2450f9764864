#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "hd/run.hpp"

namespace hd {

/// Writes one web page, as docs/report.md describes it, of the runs in `stores`: paths of run.sqlite files that no
/// search has open. The page's size is bounded, however many candidates they hold, and the same stores
/// give the same bytes. A failure, thrown as InputError or OutputError, may leave part of `page`.
void write_report(std::span<const std::filesystem::path> stores, const std::filesystem::path& page);

/// What write_plots() draws.
struct PlotOptions {
    std::string format = "png";       ///< or "pdf" or "svg"
    double dpi = 150;                 ///< of a PNG
    std::int64_t best = 100;          ///< the overview, and this many of the brightest accepted candidates
    bool rejected = false;            ///< and as many of the rejected
    std::vector<std::int64_t> ids{};  ///< or else just these, in every observation that has them
    Ranking ranking = Ranking::snr;   ///< by which the `best` are chosen
    bool hide_known = false;          ///< leave out those that have a name from the catalogue
    NamedIds named_ids{};             ///< as `ids`
};

/// Draws the report's pictures as files, and returns their names within the destination, the overview last.
/// Throws ConfigError for options that cannot work, and if hodr was built without cairo.
std::vector<std::string> write_plots(std::span<const std::filesystem::path> stores, const Destination& destination,
                                     const PlotOptions& options);

}  // namespace hd
