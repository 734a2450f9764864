#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/live/coincide/detection.hpp"

namespace hd::beams {

/// What tells interference from a burst. docs/coincide.md explains each.
struct Rules {
    int most_beams = 0;     ///< 0 is a tenth of the beams, and at least 4
    double radius_deg = 0;  ///< 0 goes by the beams' spacing
    double sidelobe = 0.2;  ///< beams below this share of the highest S/N count for neither
};

/// One signal, in all the beams that saw it.
struct Coincidence {
    const Detection* leader = nullptr;       ///< the brightest
    std::vector<const Detection*> seen{};    ///< one for each beam, the brightest first
    std::optional<double> separation_deg{};  ///< from the brightest to the furthest beam that counts
    std::string_view reason{};               ///< why it is rejected; empty for a burst
};

/// Whether two detections, whatever their beams, may be one signal.
bool coincide(const Detection& a, const Detection& b);

/// The greatest distance between neighbours; nothing if it cannot be told.
std::optional<double> radius_deg(const Rules& rules, const Pointing& pointing);

/// A Matcher is quickest with detections in this order.
void sort_by_time(std::vector<Detection*>& detections);

/// Forms events from the detections of many beams. A detection must stay in place between add() and remove().
///
/// The brightest detection without a verdict leads an event, and takes the nearest in time from each other beam.
/// It is judged by all that coincide with it, taken or not, so that what is left over from interference is rejected
/// too.
class Matcher {
public:
    explicit Matcher(const Rules& rules) : rules_(rules) {}

    void add(Detection& detection);
    void remove(const Detection& detection);

    /// Gives each of `due` a verdict, and with them any others of their events. Returns the events in time order, but
    /// for those that every beam's own search has rejected and that nothing else speaks against.
    std::vector<Coincidence> close(std::vector<Detection*> due);

private:
    using ByTime = std::map<std::pair<double, const Detection*>, Detection*>;

    [[nodiscard]] std::vector<Detection*> partners(const Detection& detection, std::size_t enough = SIZE_MAX) const;
    [[nodiscard]] Coincidence form(Detection& leader, std::span<Detection* const> others) const;
    void judge(Coincidence& event) const;

    Rules rules_;
    std::map<int, ByTime> by_octave_;  ///< of the width
};

}  // namespace hd::beams
