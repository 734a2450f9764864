#include "kernels/cpu/respond.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/respond.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, response_rows>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));

/// Turns four bins of the rows from `first_row` on their side.
HWY_INLINE void turn(const float* table, const Cells& picture, int first_row, int bin, ResponseRows::Values* out) {
    constexpr hn::Full128<float> four;
    for (int r = 0; r < response_rows; r += 4) {
        const auto row = [&](int i) HD_INLINE {
            return hn::LoadU(four,
                             table + std::ptrdiff_t{lesser(first_row + r + i, picture.rows - 1)} * picture.bins + bin);
        };
        const auto early_even = hn::InterleaveLower(four, row(0), row(2));
        const auto early_odd = hn::InterleaveLower(four, row(1), row(3));
        const auto late_even = hn::InterleaveUpper(four, row(0), row(2));
        const auto late_odd = hn::InterleaveUpper(four, row(1), row(3));
        hn::Store(hn::InterleaveLower(four, early_even, early_odd), four, &out[bin][r]);
        hn::Store(hn::InterleaveUpper(four, early_even, early_odd), four, &out[bin + 1][r]);
        hn::Store(hn::InterleaveLower(four, late_even, late_odd), four, &out[bin + 2][r]);
        hn::Store(hn::InterleaveUpper(four, late_even, late_odd), four, &out[bin + 3][r]);
    }
}

void copy_bins(const Cells& picture, int first_row, int first, int end, ResponseRows& rows) {
    if (rows.first_bin == rows.end_bin) rows.first_bin = rows.end_bin = first / 4 * 4;
    while (first < rows.first_bin || end > rows.end_bin) {
        const int bin = first < rows.first_bin ? rows.first_bin - 4 : rows.end_bin;
        turn(picture.values, picture, first_row, bin, rows.values.data());
        turn(picture.weights, picture, first_row, bin, rows.weights.data());
        rows.first_bin = lesser(rows.first_bin, bin);
        rows.end_bin = greater(rows.end_bin, bin + 4);
    }
}

/// The integral from 0 of (1 - y^2)^3, which ends at |y| = 1. With y = t / (3 sigma) it stands in for a Gaussian, and
/// loses 0.2 % of a Gaussian pulse's S/N.
HWY_INLINE Vector bell_integral(Vector y) {
    y = hn::Clamp(y, hn::Set(floats, -1), hn::Set(floats, 1));
    const auto y2 = hn::Mul(y, y);
    auto sum = hn::MulAdd(y2, hn::Set(floats, -1.0F / 7), hn::Set(floats, 0.6F));
    sum = hn::MulAdd(sum, y2, hn::Set(floats, -1));
    return hn::Mul(y, hn::MulAdd(sum, y2, hn::Set(floats, 1)));
}

/// A pulse in some rows, and the bins that it reaches in any of them.
struct alignas(64) Shapes {
    ResponseRows::Values centre, box, decay, gain;
    int first_bin, end_bin;
};

HWY_INLINE void place(const Pulse& pulse, const ResponseRows& rows, const float* late, int count, int bins,
                      Shapes& out) {
    const Vector one = hn::Set(floats, 1);
    Vector earliest = hn::Set(floats, static_cast<float>(bins));
    Vector latest = hn::Zero(floats);
    for (int r = 0; r < count; r += lanes) {
        const auto times = [&](const ResponseRows::Values& values, float factor)
                               HD_INLINE { return hn::Mul(hn::Load(floats, &values[r]), hn::Set(floats, factor)); };
        Vector centre = hn::Add(hn::Add(hn::Set(floats, pulse.centre), times(rows.delay, pulse.slope)),
                                hn::Load(floats, &rows.rounding[r]));
        if (late != nullptr)
            centre = hn::Add(centre, hn::LoadNOr(hn::Set(floats, late[count - 1]), floats, late + r, count - r));
        const Vector smear = times(rows.smear, pulse.smear);
        const Vector box = hn::Sqrt(hn::MulAdd(smear, smear, one));
        const Vector tail = times(rows.scatter, pulse.tail);
        const Vector area = hn::Div(one, hn::Mul(hn::Add(tail, one), box));
        hn::Store(centre, floats, &out.centre[r]);
        hn::Store(box, floats, &out.box[r]);
        hn::Store(hn::Mul(hn::Mul(tail, box), area), floats, &out.decay[r]);  // the geometric tail with the same mean
        hn::Store(hn::Mul(area, hn::Set(floats, 35.0F / 32)), floats, &out.gain[r]);
        const Vector reach = hn::MulAdd(box, hn::Set(floats, 0.5F), hn::Set(floats, 3 * pulse.sigma));
        earliest = hn::Min(earliest, hn::Sub(centre, reach));
        latest = hn::Max(latest, hn::MulAdd(tail, hn::Set(floats, 3), hn::Add(centre, reach)));
    }
    const auto bin = [&](float time) HD_INLINE { return static_cast<int>(greater(0.0F, lesser<float>(bins, time))); };
    out.first_bin = bin(hn::ReduceMin(floats, earliest));
    out.end_bin = bin(hn::ReduceMax(floats, latest) + 0.5F);
}

HWY_INLINE void correlate(const ResponseRows& rows, const Shapes& shapes, float sigma, int count, float* signals,
                          float* variances) {
    const Vector step = hn::Set(floats, 1 / (3 * sigma));
    for (int r = 0; r < count; r += lanes) {
        const Vector half = hn::Mul(hn::Mul(hn::Load(floats, &shapes.box[r]), step), hn::Set(floats, 0.5F));
        const Vector decay = hn::Load(floats, &shapes.decay[r]);
        const Vector gain = hn::Load(floats, &shapes.gain[r]);
        const Vector first = hn::Set(floats, static_cast<float>(shapes.first_bin) + 0.5F);
        Vector y = hn::Mul(hn::Sub(first, hn::Load(floats, &shapes.centre[r])), step);
        Vector shape = hn::Zero(floats);
        Vector signal = shape;
        Vector variance = shape;
        for (int i = shapes.first_bin; i < shapes.end_bin; ++i) {
            const Vector smeared = hn::Sub(bell_integral(hn::Add(y, half)), bell_integral(hn::Sub(y, half)));
            shape = hn::MulAdd(shape, decay, hn::Mul(smeared, gain));
            shape = hn::IfThenElseZero(hn::Gt(shape, hn::Set(floats, 1e-9F)), shape);  // denormals are slow
            signal = hn::MulAdd(shape, hn::Load(floats, &rows.values[i][r]), signal);
            variance = hn::MulAdd(hn::Mul(shape, shape), hn::Load(floats, &rows.weights[i][r]), variance);
            y = hn::Add(y, step);
        }
        hn::StoreN(signal, floats, signals + r, count - r);
        hn::StoreN(variance, floats, variances + r, count - r);
    }
}

void respond(const Cells& picture, std::span<ResponseRows> rows, const Pulse& pulse, const float* wanted, float* signal,
             float* variance) {
    const auto count_from = [&](int first) HD_INLINE { return lesser(response_rows, picture.rows - first); };
    const auto is_wanted = [&](int first) HD_INLINE {
        for (int r = first; wanted != nullptr && r < first + count_from(first); r += lanes) {
            if (!hn::AllTrue(floats, hn::Eq(hn::LoadN(floats, wanted + r, picture.rows - r), hn::Zero(floats))))
                return true;
        }
        return wanted == nullptr;
    };
    // All are placed first, since each takes a long chain of steps, and the processor can overlap those.
    std::array<Shapes, most_coarse_channels / response_rows> shapes;  // as many are written as are read
    std::array<int, shapes.size()> firsts{};
    int placed = 0;
    for (int first = 0; first < picture.rows; first += response_rows) {
        if (!is_wanted(first)) continue;
        place(pulse, rows[first / response_rows], pulse.late.empty() ? nullptr : &pulse.late[first], count_from(first),
              picture.bins, shapes[placed]);
        firsts[placed++] = first;
    }
    for (int i = 0; i < placed; ++i) {
        const int first = firsts[i];
        ResponseRows& own = rows[first / response_rows];
        const auto [first_bin, end_bin] = std::pair(shapes[i].first_bin, shapes[i].end_bin);
        if (first_bin < end_bin && (first_bin < own.first_bin || end_bin > own.end_bin))
            copy_bins(picture, first, first_bin, end_bin, own);
        correlate(own, shapes[i], pulse.sigma, count_from(first), signal + first, variance + first);
    }
}

float mean_rounding(double slope, std::span<const double> delays) {
    // Whole numbers add up alike in any order.
    constexpr double steps = 1 << 14;
    int total = 0;
    for (const double delay : delays)
        total += static_cast<int>((slope * delay - std::floor(slope * delay + 0.5)) * steps);
    return static_cast<float>(total) / static_cast<float>(steps * static_cast<double>(delays.size()));
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(respond);
HWY_EXPORT(mean_rounding);

void respond(const Cells& picture, std::span<ResponseRows> rows, const Pulse& pulse, const float* wanted, float* signal,
             float* variance) {
    HWY_DYNAMIC_DISPATCH(respond)(picture, rows, pulse, wanted, signal, variance);
}
float mean_rounding(double slope, std::span<const double> delays) {
    return HWY_DYNAMIC_DISPATCH(mean_rounding)(slope, delays);
}

}  // namespace hd::kernels::cpu
#endif
