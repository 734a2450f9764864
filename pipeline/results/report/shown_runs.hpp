#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "hd/search.hpp"
#include "pipeline/results/astrometry/astrometry.hpp"
#include "pipeline/results/store/identity.hpp"
#include "pipeline/results/tables/families.hpp"

namespace hd::report {

/// One store, without its candidates.
struct Observation {
    std::filesystem::path store;
    Header header;  ///< without its channels, which these three sum up
    int channels = 0;
    double low_mhz = 0, high_mhz = 0;
    double first_s = 0, end_s = 0;  ///< the stretch searched, from the start of the file; 0 for a table
    double dm_min = 0, dm_max = 0, threshold = 0;
    double offset_s = 0;  ///< where the start of its file lies on the overview's axis
    bool complete = false;
    Astrometry astrometry;
    Summary summary;  ///< with the counts of candidates, and without the bandpass
};

struct Row {
    Candidate candidate;  ///< without its cut-out
    FamilyMember member;
    std::size_t observation = 0;
    Identity identity{};

    [[nodiscard]] bool accepted() const { return candidate.reason.empty(); }
};

/// A time without a break in the observations, as it lies on the overview's axis.
struct Session {
    double first_s = 0, end_s = 0;
    Epoch start;
};

/// What an overview of DM against time spans: all that was searched, and every candidate.
struct Limits {
    /// On a logarithmic axis, lower DMs are drawn at this.
    static constexpr double least_log_dm = 1;

    double first_s = 0, end_s = 0;
    double dm_low = 0, dm_high = 0;
    bool log_dm = false;
};

/// What the page and the plots show of one or many stores.
struct ShownRuns {
    /// A page of this many rows still opens in seconds.
    static constexpr std::size_t usual_rows = 150'000;

    /// Keeps the first `most_rows`. Several observations get their families, map, repeaters and false-alarm rates anew,
    /// all together.
    explicit ShownRuns(std::span<const std::filesystem::path> stores, std::size_t most_rows = usual_rows,
                       Ranking ranking = Ranking::score, bool hide_known = false);

    /// The indices of the best rows of one kind.
    [[nodiscard]] std::vector<std::size_t> best(bool accepted, std::size_t most) const;
    /// The families that get a colour of their own: those with the most accepted candidates, then the largest.
    [[nodiscard]] std::vector<std::int32_t> main_families() const;
    [[nodiscard]] Limits limits() const;
    /// A row's place on the overview's axis of time.
    [[nodiscard]] double place_s(const Row& row) const {
        return observations[row.observation].offset_s + row.candidate.time_s;
    }
    [[nodiscard]] std::string time_title() const;
    /// The places and texts of a few ticks that date the sessions; none if there is only one.
    [[nodiscard]] std::vector<std::pair<double, std::string>> session_ticks() const;

    Settings first_settings;
    std::vector<Observation> observations;
    std::vector<Session> sessions;  ///< in order, with a short gap for each break
    std::vector<Row> rows;          ///< the accepted from the best down, then the rejected likewise
};

}  // namespace hd::report
