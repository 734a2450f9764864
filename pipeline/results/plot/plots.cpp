#include <spdlog/spdlog.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <limits>
#include <set>

#include "hd/error.hpp"
#include "hd/report.hpp"
#include "pipeline/results/plot/sheets.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

using report::Digest;

/// Candidates whose pictures are in memory at once.
constexpr std::size_t batch = 512;

void check(const PlotOptions& options) {
    if (options.format != "png" && options.format != "pdf" && options.format != "svg")
        throw ConfigError(fmt::format("The format is '{}'. Choose png, pdf or svg.", options.format));
    if (!(options.dpi >= 36 && options.dpi <= 1200))
        throw ConfigError(fmt::format("The resolution is {} dpi. Choose from 36 to 1200.", options.dpi));
    if (options.best < 0) throw ConfigError(fmt::format("Cannot draw the best {}. Give 0 or more.", options.best));
}

std::vector<std::size_t> choose_rows(const Digest& digest, const PlotOptions& options) {
    std::vector<std::size_t> rows;
    if (options.ids.empty()) {
        const auto most = static_cast<std::size_t>(options.best);
        rows = digest.best(true, most);
        if (options.rejected) std::ranges::copy(digest.best(false, most), std::back_inserter(rows));
        if (most > 0 && most < digest.rows.size() && digest.rows[most].accepted())
            spdlog::info("Drawing the {} brightest of the accepted candidates; --best draws more.", most);
        return rows;
    }
    const std::set<std::int64_t> wanted(options.ids.begin(), options.ids.end());
    std::set<std::int64_t> missing = wanted;
    for (std::size_t i = 0; i < digest.rows.size(); ++i) {
        if (!wanted.contains(digest.rows[i].candidate.id)) continue;
        missing.erase(digest.rows[i].candidate.id);
        rows.push_back(i);
    }
    if (missing.empty()) return rows;
    throw ConfigError(fmt::format("There is no candidate {}. See the id column of candidates.csv.", *missing.begin()));
}

/// With several observations, a name begins with the place and the stem of the candidate's own.
std::string name_of(const Digest& digest, const report::Row& row, const std::string& format) {
    std::string own = fmt::format("candidate-{:06}.{}", row.candidate.id, format);
    if (digest.observations.size() == 1) return own;
    constexpr std::size_t longest_stem = 180;
    const std::string stem = std::filesystem::path(digest.observations[row.observation].header.file).stem().string();
    return fmt::format("{:04}-{}-{}", row.observation + 1, stem.substr(0, longest_stem), own);
}

}  // namespace

std::vector<std::string> write_plots(std::span<const std::filesystem::path> stores, const Destination& destination,
                                     const PlotOptions& options) {
    check(options);
    const bool needs_all =
        !options.ids.empty() || options.rejected || std::cmp_greater(options.best, Digest::usual_rows);
    const Digest digest(stores, needs_all ? std::numeric_limits<std::size_t>::max() : Digest::usual_rows);
    std::vector<std::size_t> rows = choose_rows(digest, options);
    const std::size_t unmeasured =
        std::erase_if(rows, [&](std::size_t i) { return digest.rows[i].candidate.event == 0; });
    if (unmeasured > 0) spdlog::info("{} of the candidates were not measured, and have no pictures.", unmeasured);

    std::vector<std::string> names(rows.size());
    std::ranges::transform(rows, names.begin(),
                           [&](std::size_t i) { return name_of(digest, digest.rows[i], options.format); });
    const bool with_overview = options.ids.empty();
    if (with_overview) names.push_back("overview." + options.format);
    if (names.empty()) throw InputError("There is nothing to draw. `hodr report` lists such candidates.");

    const std::vector<std::string_view> views(names.begin(), names.end());
    ResultFolder folder(destination, views);
    for (std::size_t first = 0; first < rows.size(); first += batch) {
        const auto some = std::span(rows).subspan(first, std::min(batch, rows.size() - first));
        const std::vector<report::Portrait> portraits = report::portray(digest, some);
        tbb::parallel_for(std::size_t{0}, some.size(), [&](std::size_t i) {
            const report::Row& row = digest.rows[some[i]];
            const report::Observation& observation = digest.observations[row.observation];
            if (portraits[i].spectrum.levels.empty()) {
                throw InputError(fmt::format("{} lacks the cut-out of candidate {}. Search again.",
                                             observation.store.string(), row.candidate.id));
            }
            plot::draw_candidate(folder.draft(names[first + i]), options.dpi, observation, row, portraits[i]);
        });
    }
    if (with_overview) plot::draw_overview(folder.draft(names.back()), options.dpi, digest);
    folder.commit();
    return names;
}

}  // namespace hd
