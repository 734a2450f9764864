#pragma once

// Taking up an observation that an earlier process had begun, so that no pulse is lost, or sent or stored twice.

#include <cmath>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "hd/records.hpp"
#include "pipeline/live/ingest/observation.hpp"
#include "pipeline/live/triggers/dispatcher.hpp"

namespace hd::ingest {

/// How far an observation has been searched and stored.
struct ResumePoint {
    std::int64_t sample = 0;
    std::int64_t last_id = 0;          ///< of its candidates
    double final_until_s = -HUGE_VAL;  ///< every candidate before this is stored. After a kill it lies before `sample`
    std::vector<Candidate> recovered{};  ///< the triggers since then, which are stored too: what the rules ask of each
};

/// What the ledger does not tell of one source, in a small hidden file. Failures to write are thrown as OutputError.
class ResumeNotes {
public:
    /// A header that continued an observation, and was joined to it.
    struct Joint {
        std::string header_checksum;
        std::string fingerprint;  ///< of the observation
        std::int64_t sample = 0;
    };

    /// A file that is missing or damaged says nothing.
    ResumeNotes(const std::filesystem::path& folder, int source);

    void note_joint(Joint joint);
    /// The search of this observation was cut off at `sample`, with these triggers open.
    void note_kill(const std::string& fingerprint, std::int64_t sample, double final_until_s,
                   std::span<const Candidate> triggers);

    /// Null if it is not among the latest.
    [[nodiscard]] const Joint* joint_of(const std::string& header_checksum) const;
    /// Adds what was open at a kill, if that is where `point` lies.
    void complete(const std::string& fingerprint, ResumePoint& point) const;

private:
    void save() const;

    std::filesystem::path path_;
    std::vector<Joint> joints_;
    std::string killed_;  ///< a fingerprint
    ResumePoint kill_;
};

/// Takes out of a search's records the triggers and candidates that are stored already.
class ResumeFilter {
public:
    ResumeFilter(const Header& header, ResumePoint point, const TriggerRules& rules);

    /// Returns what is still to be sent of them: the fits that now pass the rules, of triggers that were kept back.
    [[nodiscard]] std::vector<Candidate> apply(Records& records);

private:
    [[nodiscard]] bool is_same_pulse(const Candidate& recovered, const Candidate& fit) const;
    void note_repeat(const Candidate& fit);

    ResumePoint point_;
    TriggerRules rules_;
    double top_mhz_;
    std::set<std::int64_t> repeats_;  ///< this search's numbers for the recovered triggers
    std::set<std::int64_t> unsent_;   ///< of those
};

}  // namespace hd::ingest
