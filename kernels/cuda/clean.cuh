// Cleaning on the GPU; kernels/clean.hpp has the arithmetic. A thread takes one tile of one row of a table, and a warp
// neighbouring tiles, so that it reads and writes whole lines.
#pragma once

#include "kernels/clean.hpp"
#include "kernels/cuda/octet.cuh"

namespace hd::kernels::gpu {

template <class Kernel>
struct OverReach : EachItem<Kernel, 128> {  // NOLINT(bugprone-crtp-constructor-accessibility): as EachItem
    using Job = Cleaning;
    static constexpr int columns(const Cleaning& job) { return job.width() / tile_samples; }
};

template <class Kernel, int Threads = 128>
struct OverStretch : EachItem<Kernel, Threads> {  // NOLINT(bugprone-crtp-constructor-accessibility): as EachItem
    using Job = Cleaning;
    static constexpr int columns(const Cleaning& job) { return job.tiles(); }
};

struct SumRows : OverReach<SumRows> {
    static constexpr int rows(const Cleaning& job) { return job.layout.channels(); }
    static __device__ __forceinline__ void item(const Cleaning& job, int channel, int column) {
        const int tile = job.first_tile() + column;
        const int at = job.in.place(tile * tile_samples);
        Octet sums{};
        Octet live{};
#pragma unroll 4
        for (int r = channel * job.layout.per; r < lesser((channel + 1) * job.layout.per, job.layout.rows); ++r) {
            Octet counts{};
            add(counts, load(job.in.row(r) + at));
            HD_UNROLL
            for (int i = 0; i < tile_samples; ++i) sums[i] += counts[i], live[i] += counts[i] != 0 ? 1 : 0;
        }
        job.store(Cleaning::level, channel, tile, tile_of([&](int i) {
                      return coarse_level(job.layout, static_cast<float>(sums[i]), static_cast<float>(live[i]));
                  }));
        store(job.at(Cleaning::live, channel, tile), pack(live));
    }
};

struct LimitNarrow : OverReach<LimitNarrow> {
    static constexpr int rows(const Cleaning& job) { return job.layout.slices(); }
    static __device__ __forceinline__ void item(const Cleaning& job, int slice, int column) {
        limit_narrow(job, slice, job.first_tile() + column);
    }
};

struct FindAmplitudes : OverReach<FindAmplitudes> {
    static constexpr int rows(const Cleaning& /*job*/) { return most_spectra; }
    static __device__ __forceinline__ void item(const Cleaning& job, int spectrum, int column) {
        find_amplitudes(job, spectrum, job.first_tile() + column);
    }
};

struct Project : OverReach<Project> {
    static constexpr int rows(const Cleaning& job) { return job.layout.slices(); }
    static __device__ __forceinline__ void item(const Cleaning& job, int slice, int column) {
        project(job, slice, job.first_tile() + column);
    }
};

struct LimitBroad : OverStretch<LimitBroad, 32> {
    static constexpr int rows(const Cleaning& /*job*/) { return 1; }
    static __device__ __forceinline__ void item(const Cleaning& job, int /*row*/, int tile) { limit_broad(job, tile); }
};

/// A thread takes up to eight rows of a coarse channel, which share their tables.
struct CleanRows : OverStretch<CleanRows> {
    static constexpr int together = 8;

    static constexpr int shares(const Cleaning& job) { return divide_up(job.layout.per, int{together}); }
    static constexpr int rows(const Cleaning& job) { return job.layout.channels() * shares(job); }
    static __device__ __forceinline__ void item(const Cleaning& job, int share, int tile) {
        const int channel = share / shares(job);
        const int first = channel * job.layout.per + share % shares(job) * together;
        const int end = lesser(lesser(first + together, (channel + 1) * job.layout.per), job.layout.rows);
        const int from = job.in.place(tile * tile_samples);
        const int to = job.out.place(tile * tile_samples);
        Octet offsets{};
        Octet weights{};
        const TriggerTables tables = finish_tables(job, channel, tile, share % shares(job) == 0);
        HD_UNROLL
        for (int i = 0; i < tile_samples; ++i) offsets[i] = tables.offset[i], weights[i] = tables.weight[i];
#pragma unroll 4
        for (int r = first; r < end; ++r) {
            Octet counts{};
            add(counts, __ldg(reinterpret_cast<const uint4*>(job.in.row(r) + from)));
            HD_UNROLL
            for (int i = 0; i < tile_samples; ++i) counts[i] = cleaned(counts[i], offsets[i], weights[i], r);
            store(job.out.row(r) + to, pack(counts));
        }
    }
};

struct Probe : EachItem<Probe, 128> {
    struct Job : Probing {
        Probing::Value* values;
    };
    static constexpr int rows(const Probing& job) { return job.count; }
    static constexpr int columns(const Probing& job) { return job.layout.channels(); }
    static __device__ __forceinline__ void item(const Job& job, int probe, int channel) {
        const auto start = static_cast<int>(Probing::start(job.first + probe, job.spacing));
        Probing::Sums early;
        Probing::Sums late;
#pragma unroll 4
        for (int r = channel * job.layout.per; r < lesser((channel + 1) * job.layout.per, job.layout.rows); ++r) {
            early.add(&job.in.at(r, start));
            late.add(&job.in.at(r, start + tile_samples));
        }
        job.values[std::int64_t{job.out + probe} * job.layout.channels() + channel] = job.value(early, late);
    }
};

}  // namespace hd::kernels::gpu
