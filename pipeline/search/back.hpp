#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pipeline/search/clean/ledger.hpp"
#include "pipeline/search/gauge.hpp"
#include "pipeline/search/group/triage.hpp"
#include "pipeline/search/sift/sifter.hpp"

namespace hd {

/// Groups a search's hits as its settings ask. The calls are those of Grouper.
///
/// Where two pulses' sweeps cross, a sub-band cannot tell them apart. The methods that take whole connected stretches
/// would make one group of the two and lose the fainter, so for them the full band's hits are grouped by themselves.
class Grouping {
public:
    Grouping(const Plan& plan, Device device);

    void add(std::span<const Hit> hits);
    std::vector<Group> close(double complete_until);
    [[nodiscard]] double lag() const { return grouper_.lag(); }

private:
    const Band& band_;
    Grouper grouper_;
    std::optional<Grouper> sub_bands_;
};

Sifter make_sifter(const Plan& plan, std::int64_t first_sample);

/// Makes a candidate's times count from the start of the file, `start_s` before that of the search.
void shift(Candidate& candidate, double start_s);

/// Counts a sifted candidate in `summary`, numbers it, and shifts it.
void publish(Candidate& candidate, double start_s, Summary& summary);

/// The last part of one search: it groups hits, measures the groups, and sifts the events into candidates.
class Back {
public:
    /// `stretch` must outlive it. `journal` may be null.
    Back(const Plan& plan, const Stretch& stretch, Device device, Gauge gauge, std::vector<float> bandpass, Sink& sink,
         Journal* journal);

    void take(Progress progress);
    Summary finish();

private:
    void measure(double due, Entry& entry);

    const Plan& plan_;
    const Stretch& stretch_;
    Gauge gauge_;
    Sink& sink_;
    Journal* journal_;
    Ledger ledger_;
    Grouping grouper_;
    Triage triage_;
    Sifter sifter_;
    Summary summary_;
    std::int64_t events_ = 0;
    double group_s_ = 0, measure_s_ = 0, sift_s_ = 0;
};

}  // namespace hd
