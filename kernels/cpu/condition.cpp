// Conditioning on the CPU. Vectors run across channels, so each channel sees its samples in time order, as on the GPU.

#include <array>
#include <cstring>

#include "kernels/cpu/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/condition.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
constexpr Floats floats;
constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));
constexpr int strip = strip_samples;
constexpr int breadth = column_channels;  // channels worked on together
constexpr int run = normalised_run;

template <int Bits>
void unpack_small(const std::uint8_t* HWY_RESTRICT bytes, bool big_endian, SampleKind kind, float* HWY_RESTRICT out) {
    constexpr int per_byte = 8 / Bits;
    std::array<std::uint8_t, breadth> codes;  // written next
    for (int i = 0; i < breadth / per_byte; ++i) {
        HD_UNROLL
        for (int j = 0; j < per_byte; ++j) {
            const int low = bytes[i] >> (j * Bits);
            const int high = bytes[i] >> (8 - Bits - j * Bits);
            codes[i * per_byte + j] = static_cast<std::uint8_t>((big_endian ? high : low) & ((1 << Bits) - 1));
        }
    }
    for (int i = 0; i < breadth; ++i) out[i] = decode(codes[i], Bits, kind);
}

template <class Code>
void unpack_large(const std::uint8_t* HWY_RESTRICT bytes, bool big_endian, SampleKind kind, float* HWY_RESTRICT out) {
    const hn::Rebind<Code, Floats> tag;
    std::array<Code, breadth> codes;  // written next
    std::memcpy(codes.data(), bytes, sizeof codes);
    for (int i = 0; big_endian && i < breadth; i += lanes) {
        hn::StoreU(hn::ReverseLaneBytes(hn::LoadU(tag, &codes[i])), tag, &codes[i]);
    }
    for (int i = 0; i < breadth; ++i) out[i] = decode(codes[i], 8 * sizeof(Code), kind);
}

/// The intensities of `count` channels of spectrum `t`, padded with zeros to `breadth`.
void unpack(const Spectra& in, int t, int first, int count, float* HWY_RESTRICT out) {
    const Packing& p = in.packing;
    if (count < breadth || in.channels * p.bits % 8 != 0) {
        for (int i = 0; i < breadth; ++i) out[i] = i < count ? intensity(in, t, first + i) : 0;
        return;
    }
    std::array<float, breadth> second;  // written before it is read
    for (int product = 0; product < p.summed; ++product) {
        const std::uint8_t* bytes = in.data + (in.index(t, product) + first) * p.bits / 8;
        float* HWY_RESTRICT values = product == 0 ? out : second.data();
        if (p.bits == 1) unpack_small<1>(bytes, p.big_endian, p.kind, values);
        if (p.bits == 2) unpack_small<2>(bytes, p.big_endian, p.kind, values);
        if (p.bits == 4) unpack_small<4>(bytes, p.big_endian, p.kind, values);
        if (p.bits == 8) unpack_small<8>(bytes, false, p.kind, values);
        if (p.bits == 16) unpack_large<std::uint16_t>(bytes, p.big_endian, p.kind, values);
        if (p.bits == 32) unpack_large<std::uint32_t>(bytes, p.big_endian, p.kind, values);
        if (p.row_samples != 0) {
            const float* scale = in.scales_of(t) + static_cast<std::ptrdiff_t>(product) * in.channels + first;
            const float* offset = scale + static_cast<std::ptrdiff_t>(p.summed) * in.channels;
            for (int i = 0; i < breadth; ++i) values[i] = values[i] * scale[i] + offset[i];
        }
    }
    if (p.summed == 1) return;
    for (int i = 0; i < breadth; ++i) out[i] += second[i];
}

/// `strip` spectra of `breadth` channels. Plain bytes are read in place; other forms are unpacked first.
template <bool Plain>
class Strip {
public:
    Strip(const Spectra& in, int t, int first, int count) : stride_(in.index(1, 0)) {
        for (int i = 0; i < strip && t + i < in.samples; ++i) present_ |= (in.missing[t + i] == 0 ? 1U : 0U) << i;
        if constexpr (Plain) {
            bytes_ = in.data + in.index(t, 0) + first;
        } else {
            for (int i = 0; i < strip; ++i) {
                if (present(i)) unpack(in, t + i, first, count, values_[i].data());
            }
        }
    }

    [[nodiscard]] bool present(int i) const { return (present_ >> i & 1) != 0; }
    [[nodiscard]] int count() const { return std::popcount(present_); }
    [[nodiscard]] hn::Vec<Floats> load(int i, int c) const {
        if constexpr (Plain) {
            const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), bytes_ + i * stride_ + c);
            return hn::ConvertTo(floats, hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes));
        } else {
            return hn::LoadU(floats, &values_[i][c]);
        }
    }

private:
    std::int64_t stride_;
    unsigned present_ = 0;
    const std::uint8_t* bytes_ = nullptr;
    std::array<std::array<float, breadth>, Plain ? 0 : strip> values_;
};

struct Sums {
    std::array<float, breadth> pivot{}, sum{}, squares{}, zeros{}, level_strips{};
    int count = 0;
};

/// Few strips have a zero or are level, so a glance at each comes first.
template <bool Plain>
HWY_INLINE void look_for_filler(const Strip<Plain>& spectra, int c, hn::Vec<Floats> lowest, Sums& sums) {
    const auto count = [&](std::array<float, breadth>& table, hn::Mask<Floats> which) HWY_ATTR {
        const auto before = hn::LoadU(floats, &table[c]);
        hn::StoreU(hn::Add(before, hn::IfThenElseZero(which, hn::Set(floats, 1))), floats, &table[c]);
    };
    if (!hn::AllFalse(floats, hn::Le(lowest, hn::Zero(floats)))) {
        for (int i = 0; i < strip; ++i) {
            if (spectra.present(i)) count(sums.zeros, hn::Eq(spectra.load(i, c), hn::Zero(floats)));
        }
    }
    if (spectra.count() < strip) return;
    auto level = hn::Eq(spectra.load(0, c), lowest);
    for (int i = 1; i < strip && (i % 4 != 0 || !hn::AllFalse(floats, level)); ++i) {
        level = hn::And(level, hn::Eq(spectra.load(i, c), lowest));
    }
    if (!hn::AllFalse(floats, level)) count(sums.level_strips, level);
}

template <bool Plain>
void add_strip(const Strip<Plain>& spectra, Sums& sums) {
    for (int i = 0; sums.count == 0 && i < strip; ++i) {
        if (!spectra.present(i)) continue;
        for (int c = 0; c < breadth; c += lanes) hn::StoreU(spectra.load(i, c), floats, &sums.pivot[c]);
        break;
    }
    sums.count += spectra.count();
    for (int c = 0; c < breadth; c += 2 * lanes) {
        const auto at = [&](std::array<float, breadth>& table, int half) { return &table[c + half * lanes]; };
        std::array<hn::Vec<Floats>, 2> pivot;
        std::array<hn::Vec<Floats>, 2> sum;
        std::array<hn::Vec<Floats>, 2> squares;
        std::array<hn::Vec<Floats>, 2> lowest;
        for (int h = 0; h < 2; ++h) {
            pivot[h] = hn::LoadU(floats, at(sums.pivot, h));
            sum[h] = hn::LoadU(floats, at(sums.sum, h));
            squares[h] = hn::LoadU(floats, at(sums.squares, h));
            lowest[h] = hn::Set(floats, missing_value);
        }
        for (int i = 0; i < strip; ++i) {
            if (!spectra.present(i)) continue;
            for (int h = 0; h < 2; ++h) {
                const auto value = spectra.load(i, c + h * lanes);
                const auto difference = hn::Sub(value, pivot[h]);
                sum[h] = hn::Add(sum[h], difference);
                squares[h] = hn::Add(squares[h], hn::Mul(difference, difference));
                lowest[h] = hn::Min(lowest[h], value);
            }
        }
        for (int h = 0; h < 2; ++h) {
            hn::StoreU(sum[h], floats, at(sums.sum, h));
            hn::StoreU(squares[h], floats, at(sums.squares, h));
            look_for_filler(spectra, c + h * lanes, lowest[h], sums);
        }
    }
}

void measure_part(const Spectra& in, const ChunkTables& out, const ChunkPart& part) {
    thread_local std::vector<Sums> all;
    all.assign(divide_up(part.end - part.first, breadth), {});
    const int end = lesser((part.chunk + 1) * in.chunk, in.samples);
    for (int t = part.chunk * in.chunk; t < end; t += strip) {
        for (int c = part.first; c < part.end; c += breadth) {
            Sums& sums = all[(c - part.first) / breadth];
            const int count = lesser(breadth, part.end - c);
            // Plain bytes are read past the last channel, into the next spectrum or the buffer's padding.
            if (in.plain()) {
                add_strip(Strip<true>(in, t, c, count), sums);
            } else {
                add_strip(Strip<false>(in, t, c, count), sums);
            }
        }
    }
    for (int channel = part.first; channel < part.end; ++channel) {
        const Sums& sums = all[(channel - part.first) / breadth];
        const int c = channel % breadth;
        const Moments moments{sums.pivot[c], sums.sum[c], sums.squares[c], sums.count};
        if (moments.may_hold_filler(static_cast<int>(sums.zeros[c]), sums.level_strips[c] > 0, in.packing))
            [[unlikely]] {
            measure_with_blanks(in, out, part.chunk, channel);
        } else {
            moments.store(out, static_cast<std::int64_t>(part.chunk) * in.channels + channel);
        }
    }
}

void track_part(const Tracker& state_in, const ChunkTables& chunks_in, const ChunkPart& part, int slot) {
    const Tracker state = state_in;  // copies, which no store can alias
    const ChunkTables chunks = chunks_in;
    const int chunk = part.chunk;
    const int end = part.end;
    const Past past = past_of(state, chunks, chunk, slot);
#pragma GCC ivdep
    for (int c = part.first; c < end; ++c) {
        Running running = Running::of(state, c);
        track_channel(state, chunks, chunk, slot, c, {past.mean[0][c], past.variance[0][c], usual_at(past, c)},
                      running);
        running.store(state, c);
    }
}

struct Scaling {
    std::array<float, breadth> scale{}, base{}, slope{}, sign{};
};

using Scaled = std::array<std::array<std::int16_t, breadth>, strip>;

template <bool Plain>
void scale_strip(const Strip<Plain>& spectra, const Scaling& scaling, int t_in_chunk, Scaled& out) {
    const hn::Rebind<std::int16_t, Floats> shorts;
    const hn::RebindToSigned<Floats> ints;
    for (int c = 0; c < breadth; c += lanes) {
        const auto scale = hn::LoadU(floats, &scaling.scale[c]);
        const auto unmasked = hn::Gt(scale, hn::Zero(floats));
        const auto base = hn::Add(hn::LoadU(floats, &scaling.base[c]),
                                  hn::Mul(hn::LoadU(floats, &scaling.slope[c]), hn::Set(floats, ramp(t_in_chunk))));
        std::array<hn::Vec<Floats>, 4> offset;
        for (int i = 0; i < 4; ++i) {
            offset[i] = hn::Add(base, hn::Mul(hn::LoadU(floats, &scaling.sign[c]), hn::Set(floats, dither_step(i))));
        }
        HD_UNROLL
        for (int i = 0; i < strip; ++i) {
            if (!spectra.present(i)) [[unlikely]] {
                hn::StoreU(hn::Zero(shorts), shorts, &out[i][c]);
                continue;
            }
            const auto raw = spectra.load(i, c);
            auto value = hn::Add(hn::Mul(raw, scale), offset[i % 4]);
            auto live = unmasked;
            if constexpr (!Plain) {
                live = hn::And(live, hn::Lt(hn::Abs(raw), hn::Set(floats, largest_value)));
                value = hn::Clamp(value, hn::Set(floats, -32768.0F), hn::Set(floats, 32767.0F));
            }
            // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
            const auto magic = hn::Set(floats, 12582912.0F);
            auto whole = hn::Sub(hn::BitCast(ints, hn::Add(value, magic)), hn::BitCast(ints, magic));
            whole = hn::IfThenElse(hn::Eq(whole, hn::Zero(ints)), hn::Set(ints, least_count(i)), whole);
            hn::StoreU(hn::DemoteTo(shorts, hn::IfThenElseZero(hn::RebindMask(ints, live), whole)), shorts, &out[i][c]);
        }
    }
}

/// Turns eight spectra of eight channels into eight stretches of rows.
HWY_INLINE void transpose(const Scaled& in, int i, int c, std::int16_t* out, std::ptrdiff_t stride) {
    const hn::Full128<std::int16_t> shorts;
    std::array<hn::Vec128<std::int16_t>, 8> v;
    for (int j = 0; j < 8; ++j) v[j] = hn::LoadU(shorts, &in[i + j][c]);
    HD_UNROLL
    for (int round = 0; round < 3; ++round) {
        const auto old = v;
        for (std::size_t j = 0; j < 4; ++j) {
            v[2 * j] = hn::InterleaveLower(shorts, old[j], old[j + 4]);
            v[2 * j + 1] = hn::InterleaveUpper(shorts, old[j], old[j + 4]);
        }
    }
    for (int j = 0; j < 8; ++j) hn::StoreU(v[j], shorts, out + (c + j) * stride + i);
}

/// Scales `samples` spectra from `t` in `count` channels from `first`, and turns them into rows.
void turn(const Spectra& in, const ChunkTables& chunks, const int* row_of, int t, int samples, int first, int count,
          std::int16_t* out, std::ptrdiff_t stride) {
    alignas(64) Scaled counts;
    const std::int64_t at = static_cast<std::int64_t>(t / in.chunk) * in.channels + first;
    Scaling scaling;
    for (int c = 0; c < count; ++c) {
        scaling.scale[c] = chunks.scale[at + c];
        scaling.base[c] = chunks.base[at + c];
        scaling.slope[c] = chunks.slope[at + c];
        scaling.sign[c] = dither_sign(row_of[first + c]);
    }
    for (int i = 0; i < samples; i += strip) {
        if (in.plain()) {
            scale_strip(Strip<true>(in, t + i, first, count), scaling, t % in.chunk + i, counts);
        } else {
            scale_strip(Strip<false>(in, t + i, first, count), scaling, t % in.chunk + i, counts);
        }
        for (int c = 0; c < count; c += 8) {
            transpose(counts, 0, c, out + i, stride);
            transpose(counts, 8, c, out + i, stride);
        }
    }
    const int start = t % in.chunk;
    for (int c = 0; c < count; ++c) {
        const Blank& blank = chunks.blank[at + c];
        for (int i = greater(blank.first - start, 0); i < lesser(blank.end - start, samples); ++i) {
            std::int16_t& sample = out[c * stride + i];
            if (sample != 0 && blank.holds(start + i, intensity(in, t + i, first + c))) sample = 0;
        }
    }
}

/// The rows are next read a block later, so they go past the cache.
void normalise_run(const Spectra& in, const ChunkTables& chunks, const int* row_of, const DelayLines& out, int t,
                   int samples) {
    const hn::CappedTag<std::int16_t, vector_samples> shorts;
    constexpr int step = static_cast<int>(hn::MaxLanes(shorts));
    constexpr std::ptrdiff_t stride = run + vector_samples;
    alignas(64) std::array<std::int16_t, breadth * stride> turned;  // written before it is read
    Rows group;
    int first_row = -out.per;
    for (int first = 0; first < in.channels; first += breadth) {
        const int count = lesser(breadth, in.channels - first);
        turn(in, chunks, row_of, t, samples, first, count, turned.data(), stride);
        for (int c = 0; c < count; ++c) {
            const int row = row_of[first + c];
            if (row < 0) continue;
            if (row < first_row || row >= first_row + out.per) {
                first_row = row / out.per * out.per;
                group = out.from(t).group(row / out.per);
            }
            for (int i = 0; i < samples; i += vector_samples) {
                std::int16_t* to = &group.at(row - first_row, i);
                for (int j = 0; j < vector_samples; j += step)
                    hn::Stream(hn::Load(shorts, &turned[c * stride + i + j]), shorts, to + j);
            }
        }
    }
    hwy::FlushStream();
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(measure_part);
HWY_EXPORT(track_part);
HWY_EXPORT(normalise_run);
HWY_EXPORT(turn);

void measure_part(const Spectra& in, const ChunkTables& out, const ChunkPart& part) {
    HWY_DYNAMIC_DISPATCH(measure_part)(in, out, part);
}

void track_part(const Tracker& state, const ChunkTables& chunks, const ChunkPart& part, int slot) {
    HWY_DYNAMIC_DISPATCH(track_part)(state, chunks, part, slot);
}

void normalise_run(const Spectra& in, const ChunkTables& chunks, const int* row_of, const DelayLines& out, int first,
                   int samples) {
    HWY_DYNAMIC_DISPATCH(normalise_run)(in, chunks, row_of, out, first, samples);
}

void normalise_column(const Spectra& in, const ChunkTables& chunks, const int* row_of, int first, int samples,
                      std::int16_t* out, std::ptrdiff_t stride) {
    HWY_DYNAMIC_DISPATCH(turn)(in, chunks, row_of, first, samples, 0, in.channels, out, stride);
}

}  // namespace hd::kernels::cpu
#endif
