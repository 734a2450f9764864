#include "pipeline/results/sources/linker.hpp"

#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/sources/dm_match.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {

Identity identity_of(std::span<const Identity> identities, std::int64_t id) {
    const auto found = std::ranges::lower_bound(identities, id, {}, &Identity::id);
    return found != identities.end() && found->id == id ? *found : Identity{.id = id};
}

void SourceLinker::begin(const Header& header, double radius_deg) {
    const std::size_t own = places_.size();
    const std::size_t target =
        header.source_name.empty() ? own : targets_.try_emplace(header.source_name, own).first->second;
    places_.push_back({pointing_of(header), target});
    radius_deg_ = std::min(radius_deg_, radius_deg);
    span_mhz_ = span_mhz(header);
    start_s_ = seconds_between({}, header.start);
}

void SourceLinker::add(const Candidate& c, const std::string& known) {
    const bool accepted = c.reason.empty();
    if (!accepted && known.empty()) return;
    const std::size_t observation = places_.size() - 1;
    const auto* name = known.empty() ? nullptr : &*names_.try_emplace(known, names_.size() + 1).first;
    entries_.push_back({observation, c.id, name != nullptr ? &name->first : nullptr, accepted});
    if (!accepted) return;
    detections_.push_back({observation, start_s_ + c.time_s, c.dm, std::fmax(c.dm_error, 0.0), dm_drift(c, span_mhz_),
                           c.snr, name != nullptr ? name->second : 0});
}

void SourceLinker::add(const Store& store, std::span<const Candidate> candidates) {
    begin(store.origin().header, candidates.empty() ? radius_deg_ : store.settings().source_radius);
    const std::vector<Identity> names = store.identities();
    for (const Candidate& candidate : candidates) add(candidate, identity_of(names, candidate.id).known);
}

std::vector<std::vector<Identity>> SourceLinker::identify() const {
    const std::vector<std::int64_t> numbers = find_repeaters(places_, detections_, radius_deg_);
    auto next = numbers.begin();
    std::vector<std::vector<Identity>> identities(places_.size());
    for (const auto& [observation, id, known, accepted] : entries_) {
        const std::int64_t number = accepted ? *next++ : 0;
        if (number > 0 || known != nullptr)
            identities[observation].push_back({id, known != nullptr ? *known : "", number});
    }
    return identities;
}

}  // namespace hd
