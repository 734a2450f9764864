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
constexpr Floats floats;

/// The integral from 0 of (1 - y^2)^3, which ends at |y| = 1. With y = t / (3 sigma) it stands in for a Gaussian, and
/// loses 0.2 % of a Gaussian pulse's S/N.
HWY_INLINE hn::Vec<Floats> bell_integral(hn::Vec<Floats> y) {
    y = hn::Clamp(y, hn::Set(floats, -1), hn::Set(floats, 1));
    const auto y2 = hn::Mul(y, y);
    auto sum = hn::MulAdd(y2, hn::Set(floats, -1.0F / 7), hn::Set(floats, 0.6F));
    sum = hn::MulAdd(sum, y2, hn::Set(floats, -1));
    return hn::Mul(y, hn::MulAdd(sum, y2, hn::Set(floats, 1)));
}

void respond(const Response& rows) {
    for (int r = 0; r < response_rows; r += static_cast<int>(hn::Lanes(floats))) {
        const auto step = hn::Div(hn::Set(floats, 1.0F / 3), hn::LoadU(floats, rows.sigma + r));
        const auto box = hn::LoadU(floats, rows.box + r);
        const auto half = hn::Mul(hn::Mul(box, step), hn::Set(floats, 0.5F));
        const auto decay = hn::LoadU(floats, rows.decay + r);
        const auto gain = hn::Div(hn::Mul(hn::Sub(hn::Set(floats, 1), decay), hn::Set(floats, 35.0F / 32)), box);
        const auto first = hn::Set(floats, static_cast<float>(rows.first_bin) + 0.5F);
        auto y = hn::Mul(hn::Sub(first, hn::LoadU(floats, rows.centre + r)), step);
        auto shape = hn::Zero(floats);
        auto signal = hn::Zero(floats);
        auto variance = hn::Zero(floats);
        for (std::ptrdiff_t i = rows.first_bin; i < rows.end_bin; ++i) {
            const auto smeared = hn::Sub(bell_integral(hn::Add(y, half)), bell_integral(hn::Sub(y, half)));
            shape = hn::MulAdd(shape, decay, hn::Mul(smeared, gain));
            shape = hn::IfThenElseZero(hn::Gt(shape, hn::Set(floats, 1e-9F)), shape);  // denormals are slow
            signal = hn::MulAdd(shape, hn::LoadU(floats, rows.values + i * rows.stride + r), signal);
            variance =
                hn::MulAdd(hn::Mul(shape, shape), hn::LoadU(floats, rows.weights + i * rows.stride + r), variance);
            y = hn::Add(y, step);
        }
        hn::StoreU(signal, floats, rows.signal + r);
        hn::StoreU(variance, floats, rows.variance + r);
    }
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(respond);

void respond(const Response& rows) { HWY_DYNAMIC_DISPATCH(respond)(rows); }

}  // namespace hd::kernels::cpu
#endif
