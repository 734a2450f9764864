#pragma once

#include <vector>

#include "pipeline/search/sift/sifter.hpp"

namespace hd {

/// Announces a stream's pulses as soon as they have been measured, and later says what became of each.
class ProvisionalCandidates {
public:
    /// `plan` must outlive it.
    explicit ProvisionalCandidates(const Plan& plan);

    /// Takes the events that have just been measured, with data up to `now`, and fills records.provisional. It gives
    /// the final candidates of `records` their triggers, announcing any that had none, and withdraws those left over.
    void add(std::vector<Event> events, double now, Records& records);

    /// Takes wide events that were measured ahead of their turn, with data up to `now`, and announces the pulses among
    /// them. They bear on no verdict of add().
    void add_wide(std::vector<Event> events, double now, Records& records);

    /// Takes events that were measured on the upper band, with data up to `now`, and adds the bright ones to
    /// records.early. They bear on no verdict of add(), which gives the same pulse the same trigger number.
    void add_early(std::vector<Event> events, double now, Records& records);

    /// Whether the hit lies on the sweep of a pulse that is still to be confirmed. An early trigger counts only with
    /// `early`.
    [[nodiscard]] bool is_announced(const Hit& hit, bool early) const;

private:
    [[nodiscard]] Hit as_hit(const Candidate& candidate) const;
    [[nodiscard]] bool is_same_pulse(const Candidate& earlier, const Candidate& later) const;
    [[nodiscard]] bool has_passed(const Candidate& candidate, double time_s) const;
    void announce(Candidate candidate, Records& records);
    /// Of those that were accepted, the pulses that are not open. A better fit of one that is revises it.
    void announce_new(std::vector<Candidate> judged, Records& records);
    /// Gives each accepted final candidate the trigger of its pulse, and announces it if there is none.
    void confirm(Records& records);

    const Plan& plan_;
    Sifter sifter_;
    std::vector<Event> unfinished_;  ///< fits of pulses that had not ended
    std::vector<Candidate> open_;    ///< announced, and neither confirmed nor withdrawn
    std::vector<Event> upper_;       ///< of add_early(), while their sweeps last
    std::vector<Candidate> early_;   ///< announced only by add_early() so far
    std::int64_t count_ = 0;
};

}  // namespace hd
