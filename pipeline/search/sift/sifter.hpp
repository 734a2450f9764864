#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/search/measure/verdict.hpp"
#include "pipeline/search/sift/shadow.hpp"

namespace hd {

/// An event with the values of a group's best hit, and the footprint of a flat spectrum.
Event unmeasured(const Band& band, const Group& group, double threshold);

/// Accepts or rejects events, each in the light of those around it in time.
///
/// Final verdicts are reached a fixed window of time at a time, so they do not depend on how the events were delivered.
class Sifter {
public:
    /// `band` must outlive it.
    Sifter(const Band& band, const SiftingRules& rules);

    void add(std::vector<Event> events);

    /// Takes the promise that nothing still to come lies before `complete_until`, and returns the candidates that this
    /// settles, in time order. Infinity returns all that are left.
    std::vector<Candidate> close(double complete_until);
    /// close(complete_until) has returned every candidate before this.
    [[nodiscard]] double settled(double complete_until) const;

    /// Reaches verdicts on `events` at once, by those that it was given before. The `unfinished` cast shadows, and get
    /// no verdict. Events from before `forget_before` will not come any more. A sifter either judges or closes.
    std::vector<Candidate> judge(std::vector<Event> events, std::span<const Event> unfinished, double forget_before);

private:
    /// An event that is no shadow, whether or not it is accepted.
    struct Original {
        Event event;
        Lender lender;
    };

    void forget(double before);
    void give_reasons(std::span<Event> events) const;
    void settle(std::span<Event> events, const std::function<bool(const Event&)>& is_due, std::vector<Candidate>& out);
    [[nodiscard]] std::vector<std::optional<Lender>> find_originals(std::span<Event> events) const;
    [[nodiscard]] bool is_blend(const Event& event, std::span<const Event> events) const;
    [[nodiscard]] bool is_undispersed(const Event& event, std::span<const Event* const> context) const;
    [[nodiscard]] Candidate finished(Candidate candidate) const;

    const Band& band_;
    SiftingRules rules_;
    double reach_;  ///< s; events further apart cannot touch
    double window_;
    std::vector<Event> waiting_;
    std::deque<Original> past_;
};

}  // namespace hd
