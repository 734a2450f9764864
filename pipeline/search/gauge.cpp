#include "pipeline/search/gauge.hpp"

#include <algorithm>
#include <cmath>

namespace hd {

void Gauge::add(const Progress& progress) {
    coverage_.add(progress.masks);
    end_ = std::min(progress.masks.end, progress.end);
}

std::vector<Measurement> Gauge::measure(std::span<const Group> groups) {
    std::vector<Measurement> measurements;
    for (std::vector<Event>& events : measurer_.measure(groups, {backend_, channels_, coverage_, end_})) {
        measurements.push_back({groups[measurements.size()].best, plan_.settings.threshold, std::move(events)});
    }
    return measurements;
}

void Gauge::forget(double before_s) {
    if (!std::isfinite(before_s)) return;
    coverage_.forget(static_cast<std::int64_t>(before_s / plan_.tsamp) -
                     ((measurer_.history(plan_.top()) + 2) << plan_.top()));
}

}  // namespace hd
