// The vector loops of k-means and t-SNE; kernels/group/twins.hpp says what they compute. In both, a lane is a point.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/executor.hpp"
#include "kernels/group/twins.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/group_twins.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using group::Index;
using Floats = hn::CappedTag<float, 16>;
using Lanes = std::array<float, 16>;

/// Two vectors of points meet four centres at a time: eight sums in flight hide the latency of each.
void nearest_of(group::Rows points, Index begin, Index end, group::Rows centres, Index* labels, float* distances) {
    const Floats f;
    const hn::RebindToSigned<Floats> n;
    const auto lanes = static_cast<Index>(hn::Lanes(f));
    std::vector<std::array<Lanes, 2>> tile(points.dimensions);
    for (Index first = begin; first < end; first += 2 * lanes) {
        for (Index lane = 0; lane < 2 * lanes; ++lane) {
            const float* row = points[std::min(first + lane, end - 1)];
            for (int d = 0; d < points.dimensions; ++d) tile[d][lane / lanes][lane % lanes] = row[d];
        }
        auto least_a = hn::Set(f, group::Neighbours::unlimited);
        auto least_b = least_a;
        auto label_a = hn::Zero(n);
        auto label_b = label_a;
        for (Index c = 0; c < centres.count; c += 4) {
            const auto centre = [&](Index offset) { return centres[std::min(c + offset, centres.count - 1)]; };
            const std::array<const float*, 4> rows{centre(0), centre(1), centre(2), centre(3)};
            auto a0 = hn::Zero(f), a1 = a0, a2 = a0, a3 = a0, b0 = a0, b1 = a0, b2 = a0, b3 = a0;
            for (int d = 0; d < points.dimensions; ++d) {
                const auto a = hn::LoadU(f, tile[d][0].data());
                const auto b = hn::LoadU(f, tile[d][1].data());
                const auto add = [&](const float* row, auto& sum_a, auto& sum_b) HWY_ATTR {
                    const auto step_a = hn::Sub(a, hn::Set(f, row[d]));
                    const auto step_b = hn::Sub(b, hn::Set(f, row[d]));
                    sum_a = hn::MulAdd(step_a, step_a, sum_a);
                    sum_b = hn::MulAdd(step_b, step_b, sum_b);
                };
                add(rows[0], a0, b0);
                add(rows[1], a1, b1);
                add(rows[2], a2, b2);
                add(rows[3], a3, b3);
            }
            const auto keep = [&](Index label, auto sum_a, auto sum_b) HWY_ATTR {
                label_a = hn::IfThenElse(hn::RebindMask(n, hn::Lt(sum_a, least_a)), hn::Set(n, label), label_a);
                label_b = hn::IfThenElse(hn::RebindMask(n, hn::Lt(sum_b, least_b)), hn::Set(n, label), label_b);
                least_a = hn::Min(least_a, sum_a);
                least_b = hn::Min(least_b, sum_b);
            };
            keep(c, a0, b0);
            keep(c + 1, a1, b1);
            keep(c + 2, a2, b2);
            keep(c + 3, a3, b3);
        }
        hn::StoreN(label_a, n, labels + first, end - first);
        hn::StoreN(least_a, f, distances + first, end - first);
        if (first + lanes >= end) break;
        hn::StoreN(label_b, n, labels + first + lanes, end - first - lanes);
        hn::StoreN(least_b, f, distances + first + lanes, end - first - lanes);
    }
}

/// A cell is opened for all lanes if any of them is too near.
void repel_of(const group::Cell* cells, Index root, const group::Place* places, Index begin, Index end,
              group::Repulsion* repulsions) {
    const Floats f;
    const auto lanes = static_cast<Index>(hn::Lanes(f));
    const auto one = hn::Set(f, 1);
    for (Index first = begin; first < end; first += lanes) {
        Lanes xs{};
        Lanes ys{};
        Lanes sums{};
        for (Index lane = 0; lane < lanes; ++lane) {
            xs[lane] = places[std::min(first + lane, end - 1)].x;
            ys[lane] = places[std::min(first + lane, end - 1)].y;
        }
        const auto x = hn::LoadU(f, xs.data());
        const auto y = hn::LoadU(f, ys.data());
        auto push_x = hn::Zero(f);
        auto push_y = push_x;
        auto sum = push_x;
        for (Index at = root; at >= 0;) {
            const group::Cell& cell = cells[at];
            const auto step_x = hn::Sub(x, hn::Set(f, cell.x));
            const auto step_y = hn::Sub(y, hn::Set(f, cell.y));
            const auto squared = hn::MulAdd(step_x, step_x, hn::Mul(step_y, step_y));
            if (!hn::AllFalse(f, hn::Lt(squared, hn::Set(f, cell.near)))) {
                at = cell.inside;
                continue;
            }
            const auto q = hn::Div(one, hn::Add(one, squared));
            const auto weight = hn::Mul(q, hn::Set(f, cell.mass));
            sum = hn::Add(sum, weight);
            push_x = hn::MulAdd(hn::Mul(weight, q), step_x, push_x);
            push_y = hn::MulAdd(hn::Mul(weight, q), step_y, push_y);
            at = cell.next;
        }
        hn::StoreU(push_x, f, xs.data());
        hn::StoreU(push_y, f, ys.data());
        hn::StoreU(sum, f, sums.data());
        for (Index lane = 0; lane < std::min(lanes, end - first); ++lane) {
            repulsions[first + lane] = {xs[lane], ys[lane], sums[lane]};
        }
    }
}

}  // namespace
}  // namespace hd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::cpu {
namespace {

using group::Index;
HWY_EXPORT(nearest_of);
HWY_EXPORT(repel_of);

/// Stretches begin at multiples of 128, so the same points share a vector for any number of threads.
template <class Body>
void in_stretches(Index count, Body body) {
    constexpr Index size = 128;
    Executor::share_out((count + size - 1) / size,
                        [&](Index begin, Index end) { body(begin * size, std::min(end * size, count)); });
}

}  // namespace

void nearest_centres(Executor& /*exec*/, group::Rows points, group::Rows centres, Index* labels, float* distances) {
    in_stretches(points.count, [&](Index begin, Index end) {
        HWY_DYNAMIC_DISPATCH(nearest_of)(points, begin, end, centres, labels, distances);
    });
}

void repel(Executor& /*exec*/, const group::Cell* cells, const Index* root, const group::Place* places, Index count,
           group::Repulsion* repulsions) {
    in_stretches(count, [&](Index begin, Index end) {
        HWY_DYNAMIC_DISPATCH(repel_of)(cells, *root, places, begin, end, repulsions);
    });
}

}  // namespace hd::cpu
#endif
