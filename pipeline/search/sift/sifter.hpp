#pragma once

#include <deque>
#include <span>
#include <vector>

#include "pipeline/search/plan/band.hpp"
#include "pipeline/search/sift/event.hpp"

namespace hd {

/// Accepts or rejects measured events, each in the light of those around it in time.
///
/// Verdicts are reached a fixed window of time at a time, so they do not depend on how the events were delivered.
class Sifter {
public:
    struct Rules {
        double sweep_s = 0;    ///< the longest
        double width_max = 0;  ///< s
        double local_dm = 0;   ///< an event below this DM is interference; negative if DM cannot tell at all
        double dm_min = 0;     ///< an event plainly below this was not asked for
        double start_s = 0;    ///< of the search in its file, from whose start the windows count
    };

    /// `band` must outlive it.
    Sifter(const Band& band, const Rules& rules);

    void add(std::vector<Event> events);
    /// Takes note of undispersed impulses that were masked at these times.
    void add_impulses(std::span<const double> times);

    /// Takes the promise that nothing still to come lies before `complete_until`, and returns the candidates that this
    /// settles, in time order. Infinity returns all that are left.
    std::vector<Candidate> close(double complete_until);

    /// close(complete_until) has returned every candidate before this.
    [[nodiscard]] double settled(double complete_until) const;

    /// Reaches verdicts on `events` at once, by what is known at `now`. A sifter either hurries or closes.
    std::vector<Candidate> hurry(std::vector<Event> events, double now);

private:
    /// An event that is no shadow, whether or not it is accepted.
    struct Original {
        Event event;
        std::vector<float> own;  ///< [group]: the S/N that is its own
    };

    [[nodiscard]] double window_of(double time) const;
    void forget(double before);
    void settle(double end, std::vector<Candidate>& out);
    [[nodiscard]] std::vector<std::vector<float>> find_originals(std::span<Event> events) const;
    [[nodiscard]] bool is_blend(const Event& event, std::span<const Event> events) const;
    [[nodiscard]] bool is_undispersed(const Event& event, std::span<const Event* const> context) const;
    [[nodiscard]] bool may_be_undispersed(const Event& event) const;

    const Band& band_;
    Rules rules_;
    double window_, ahead_, behind_;
    std::vector<Event> waiting_;
    std::deque<Original> past_;
    std::deque<double> impulses_;
};

}  // namespace hd
