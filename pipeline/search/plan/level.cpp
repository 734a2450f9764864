// Builds a level's tree. Every node, from a few channels up to a whole band, has its own grid of DMs, spaced so that
// neighbours differ by a fixed number of pulse widths across that node. A row takes from each child the row of nearest
// DM, and shifts it so that the child's real mean delay, rounding and all, lies as near the sweep as it can.

#include "pipeline/search/plan/level.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <tuple>

namespace hd {
namespace {

/// Pulse widths by which neighbouring DMs differ across a node. The loss grows with its square and the cost falls
/// with it; a trigger may lose much, because the candidate is then measured exactly.
constexpr double dm_step_widths = 1.85;
/// In samples of the level: the narrowest pulse that its grid is made for, and the widest that it is meant to find.
constexpr double narrowest_pulse = 1.75;
constexpr double narrowest_at_finest = 1.5;
constexpr double widest_pulse = 3.1;
/// Sub-bands' trials are put among those of the full band, this many at a time, so that they find their rows in the
/// cache.
constexpr int trials_together = 32;
/// A sub-band needs this many channels in a part to be more than a few channels.
constexpr int least_part_rows = 2;

struct Link {
    int row, shift;
};

struct Row {
    double dm = 0;
    double centre = 0;  ///< the mean over its channels of the samples by which it reads back
    std::array<Link, kernels::most_terms> links{};
    int lead = -1;  ///< it is computed from this many samples before the output; -1: unused
    int tail = std::numeric_limits<int>::max();  ///< and until this many before the output's end
    int index = 0;                               ///< among the used rows of its stage
};

struct Node {
    Span span;
    std::vector<Node> children{};  ///< none for a single channel
    std::vector<Row> rows{};
};

/// The radices of a part's stages, from the last to the first.
std::vector<int> radices(int rows) {
    int rest = kernels::divide_up(rows, 8);
    std::vector<int> result;
    for (int left = static_cast<int>(std::ceil(std::log(rest) / std::log(8.001))); left > 0; --left) {
        result.push_back(left == 1 ? rest : static_cast<int>(std::lround(std::pow(rest, 1.0 / left))));
        rest = kernels::divide_up(rest, result.back());
    }
    result.push_back(kernels::most_terms);  // all the channels that are left, which are at most 8
    return result;
}

struct DmRange {
    double first, last;
};

std::vector<double> dm_grid(const Span& span, const LevelGoal& goal, DmRange range) {
    std::vector<double> grid{range.first};
    const double least = (goal.finest ? narrowest_at_finest : narrowest_pulse) * goal.sample_s;
    while (span.extent > 0) {
        const double smear = span.smear * std::abs(grid.back() - goal.coherent_dm);
        const double step = dm_step_widths * std::max(least, smear) / span.extent;
        if (grid.back() + step / 2 >= range.last) break;
        grid.push_back(std::min(grid.back() + step, goal.dm_max));
    }
    return grid;
}

/// Outside these DMs, pulses are smeared wide enough for the next level.
DmRange dm_range(const Span& span, const LevelGoal& goal) {
    const double reach = goal.coarsest ? HUGE_VAL : widest_pulse * goal.sample_s / span.smear;
    const double dispersed = goal.least_sweep_s > 0 ? goal.least_sweep_s / span.extent : 0;
    return {std::max({goal.dm_min, goal.coherent_dm - reach, dispersed}),
            std::min(goal.dm_max, goal.coherent_dm + reach)};
}

Row combine(std::span<const Node> children, double dm, double sample_s) {
    Row row{.dm = dm};
    std::array<double, kernels::most_terms> ideal{};
    const auto count = std::ssize(children);
    for (int j = 0; j < count; ++j) {
        const std::vector<Row>& rows = children[j].rows;
        auto nearest = std::ranges::lower_bound(rows, dm, {}, &Row::dm);
        if (nearest == rows.end() || (nearest != rows.begin() && dm - (nearest - 1)->dm < nearest->dm - dm)) --nearest;
        row.links[j].row = static_cast<int>(nearest - rows.begin());
        ideal[j] = dm * (children.back().span.delay - children[j].span.delay) / sample_s - nearest->centre;
    }
    // The row's own phase is free, and decides how the shifts round.
    double least = std::numeric_limits<double>::infinity();
    double phase = 0;
    for (int eighth = 0; eighth < 8; ++eighth) {
        double sum = 0;
        double squares = 0;
        for (int j = 0; j < count; ++j) {
            const double error = std::rint(ideal[j] + eighth / 8.0) - ideal[j];
            sum += error;
            squares += error * error;
        }
        const double scatter = squares - sum * sum / static_cast<double>(count);
        if (scatter < least - 1e-9) {
            least = scatter;
            phase = eighth / 8.0;
        }
    }
    const double lowest = std::rint(*std::min_element(ideal.begin(), ideal.begin() + count) + phase);
    const int channels = children.back().span.end - children.front().span.first;
    for (int j = 0; j < count; ++j) {
        row.links[j].shift = static_cast<int>(std::rint(ideal[j] + phase) - lowest);
        row.centre +=
            (children[j].rows[row.links[j].row].centre + row.links[j].shift) * children[j].span.size() / channels;
    }
    return row;
}

Node grow(const Band& band, const Span& span, std::span<const int> radices, const LevelGoal& goal, DmRange range) {
    Node node{span};
    if (radices.empty()) {
        node.rows.emplace_back();
        return node;
    }
    const std::vector<double> grid = dm_grid(span, goal, range);
    for (const Span& child : split(band, span.first, span.end, std::min(radices.front(), span.size()))) {
        node.children.push_back(grow(band, child, radices.subspan(1), goal, {grid.front(), grid.back()}));
    }
    node.rows.reserve(grid.size());
    for (const double dm : grid) node.rows.push_back(combine(node.children, dm, goal.sample_s));
    return node;
}

/// Appends the used rows of `node` to stage `stage`, after its descendants' to the stages before.
void emit(Node& node, int stage, LevelPlan& plan) {
    const auto used = [](const Row& row) { return row.lead >= 0; };
    for (std::size_t j = 0; stage > 0 && j < node.children.size(); ++j) {
        for (const Row& row : node.rows) {
            if (!used(row)) continue;
            Row& child = node.children[j].rows[row.links[j].row];
            child.lead = std::max(child.lead, kernels::round_up(row.lead + row.links[j].shift, kernels::lead_samples));
            child.tail = std::min(child.tail, row.tail + row.links[j].shift);
        }
        emit(node.children[j], stage - 1, plan);
    }
    LevelPlan::Stage& out = plan.stages[stage];
    for (Row& row : node.rows) {
        if (!used(row)) continue;
        row.index = static_cast<int>(out.rows.size());
        out.rows.push_back({static_cast<int>(out.terms.size()), &out == &plan.stages.back() ? 0 : row.lead,
                            row.lead - row.tail, static_cast<std::int16_t>(node.children.size()), 0});
        out.shape.most_extra = std::max(out.shape.most_extra, row.lead - row.tail);
        for (std::size_t j = 0; j < node.children.size(); ++j) {
            const Row& child = node.children[j].rows[row.links[j].row];
            const int back = row.lead + row.links[j].shift;
            out.terms.push_back(stage == 0 ? kernels::Term{node.children[j].span.first, -back}
                                           : kernels::Term{child.index, child.lead - back});
            if (stage > 0) continue;
            int& lag = plan.channel_lags[node.children[j].span.first];
            lag = std::max(lag, back);
        }
    }
}

/// Scales the stages so that noise is some 12 counts between them, and part_sigma after the last.
void set_gains(const Band& band, std::span<const int> radices, LevelPlan& plan) {
    double size = static_cast<double>(band.rows()) / static_cast<double>(band.parts.size());
    std::vector<double> terms;
    for (const int radix : radices) {
        terms.push_back(std::min<double>(radix, size));
        size /= terms.back();
    }
    double sigma = kernels::channel_sigma;
    for (LevelPlan::Stage& stage : plan.stages) {
        const double wanted = &stage == &plan.stages.back() ? kernels::part_sigma : 12;
        sigma *= std::sqrt(terms.back());
        terms.pop_back();
        const double gain = std::min(wanted / sigma, 0.9999);
        for (kernels::SumRow& row : stage.rows) {
            row.gain = kernels::fixed_gain(&stage == &plan.stages.back() ? gain / std::sqrt(1 + row.extra) : gain);
        }
        sigma *= gain;
    }
}

struct SubBand {
    int first_part, parts;
    Span span;
    std::vector<double> grid;
};

/// The whole band, then its halves, quarters and eighths, each overlapping the next by half where the parts allow.
std::vector<SubBand> sub_bands(const Band& band, const LevelGoal& goal) {
    const int parts = static_cast<int>(band.parts.size());
    const int tiers = band.rows() >= least_part_rows * kernels::most_parts ? goal.bands : 1;
    std::vector<SubBand> result;
    for (int share = 1; share <= tiers; share *= 2) {
        const int size = parts / share;
        for (int first = 0; first + size <= parts; first += std::max(size / 2, 1)) {
            const Span span = band.span(band.parts[first].first, band.parts[first + size - 1].end);
            const DmRange range = dm_range(span, goal);
            if (range.last >= range.first) result.push_back({first, size, span, dm_grid(span, goal, range)});
        }
    }
    return result;
}

/// Each level has one boxcar, and the next level's is twice as wide. The finest adds narrower ones for as long as
/// neither the smearing in a channel nor the tree's own rounding is wider.
int narrowest_boxcar(const LevelGoal& goal, const Span& span, double dm) {
    if (!goal.finest || span.smear * std::abs(dm - goal.coherent_dm) > 1.25 * goal.sample_s)
        return kernels::widest_boxcar;
    return span.size() <= 16 || span.extent * dm < goal.sample_s ? 1 : 2;
}

struct Order {
    const SubBand* band;
    double dm;
    int width;
};

std::vector<Order> trial_order(const std::vector<SubBand>& bands, const LevelGoal& goal) {
    std::vector<Order> order;
    for (const SubBand& sub : bands) {
        for (int width = 1; width <= kernels::widest_boxcar; ++width) {
            for (const double dm : sub.grid) {
                if (width >= narrowest_boxcar(goal, sub.span, dm)) order.push_back({&sub, dm, width});
            }
        }
    }
    std::ranges::stable_sort(order, {}, [&](const Order& trial) {
        const std::vector<double>& ruler = bands.front().grid;
        return (std::ranges::lower_bound(ruler, trial.dm) - ruler.begin()) / trials_together;
    });
    return order;
}

/// Time is counted at the bottom of a band, so trials read the same stretches if their bands end together.
BatchPlan batch_trials(const LevelPlan& plan) {
    std::vector<BatchPlan::Sum> sums;
    sums.reserve(plan.trials.size());
    for (const kernels::Trial& trial : plan.trials) {
        sums.push_back({static_cast<int>(sums.size()),
                        {trial.first_term, 0, 0, trial.parts, 0},
                        kernels::peak_reach,
                        kernels::peak_reach});
    }
    std::ranges::sort(sums, {}, [&](const BatchPlan::Sum& sum) {
        const kernels::Trial& trial = plan.trials[sum.index];
        return std::tuple(trial.first_part + trial.parts, trial.width, plan.meanings[sum.index].dm, sum.index);
    });
    return {sums, plan.terms};
}

}  // namespace

LevelPlan::LevelPlan(const Band& band, const LevelGoal& goal) : sample_s(goal.sample_s) {
    const std::vector<SubBand> bands = sub_bands(band, goal);
    const int part_count = static_cast<int>(band.parts.size());
    const std::vector<int> radix = radices(kernels::divide_up(band.rows(), part_count));
    std::vector<Node> parts;
    std::vector<std::vector<Row>> boxcars(part_count);  // each part's rows, once for each width
    for (int part = 0; part < part_count; ++part) {
        DmRange range{goal.dm_max, goal.dm_min};
        for (const SubBand& sub : bands) {
            if (part < sub.first_part || part >= sub.first_part + sub.parts) continue;
            range = {std::min(range.first, sub.grid.front()), std::max(range.last, sub.grid.back())};
        }
        parts.push_back(grow(band, band.parts[part], radix, goal, range));
        for (const Row& row : parts.back().rows) boxcars[part].insert(boxcars[part].end(), kernels::widest_boxcar, row);
    }

    for (const auto& [sub, dm, width] : trial_order(bands, goal)) {
        const Row row = combine(std::span(parts).subspan(sub->first_part, sub->parts), dm, sample_s);
        trials.push_back({static_cast<int>(terms.size()), static_cast<std::uint8_t>(sub->first_part),
                          static_cast<std::uint8_t>(sub->parts), static_cast<std::uint8_t>(width)});
        meanings.push_back({dm, (row.centre + (width - 1) / 2.0) * sample_s + dm * sub->span.delay});
        dm_max = std::max(dm_max, dm);
        arrival_lag_s = std::max(arrival_lag_s, meanings.back().lag_s - dm * band.edge(sub->span.end));
        for (int j = 0; j < sub->parts; ++j) {
            const int part = sub->first_part + j;
            terms.push_back({row.links[j].row * kernels::widest_boxcar + width - 1, -row.links[j].shift});
            Row& child = boxcars[part][terms.back().row];
            child.lead = width - 1;
            child.tail = 0;
            middles.push_back(-row.links[j].shift - static_cast<int>(child.centre));
        }
    }

    stages.resize(radix.size());
    channel_lags.resize(band.rows());
    for (int part = 0; part < part_count; ++part) {
        parts[part].rows = std::move(boxcars[part]);
        emit(parts[part], static_cast<int>(stages.size()) - 1, *this);
        for (Stage& stage : stages) {
            std::fill(stage.shape.first_row.begin() + part + 1, stage.shape.first_row.end(), std::ssize(stage.rows));
        }
    }
    channel_history = std::ranges::max(channel_lags);
    part_lags.resize(stages.back().rows.size());
    for (const kernels::Trial& trial : trials) {
        for (int j = 0; j < trial.parts; ++j) {
            auto& [row, offset] = terms[trial.first_term + j];
            row = parts[trial.first_part + j].rows[row].index;
            part_lags[row] = std::max(part_lags[row], -offset);
            part_history = std::max(part_history, -offset);
        }
    }
    set_gains(band, radix, *this);
    for (Stage& stage : stages) stage.batches = BatchPlan::of_stage(stage.rows, stage.terms, &stage == &stages.back());
    batches = batch_trials(*this);
}

std::vector<int> LevelPlan::trace(int trial) const {
    std::vector<int> back;
    for (int j = 0; j < trials[trial].parts; ++j) {
        std::vector<kernels::Term> reads{terms[trials[trial].first_term + j]};
        for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
            std::vector<kernels::Term> deeper;
            for (const kernels::Term& read : reads) {
                const kernels::SumRow& row = stage->rows[read.row];
                for (const kernels::Term& term : std::span(stage->terms).subspan(row.first_term, row.terms)) {
                    deeper.push_back({term.row, read.offset + term.offset});
                }
            }
            reads = std::move(deeper);
        }
        for (const kernels::Term& read : reads) back.push_back(-read.offset);
    }
    return back;
}

}  // namespace hd
