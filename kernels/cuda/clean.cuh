// Cleaning on the GPU; kernels/clean.hpp has the arithmetic. A thread takes one tile of one row of a table, and a warp
// neighbouring tiles, so that it reads and writes whole lines.
#pragma once

#include "kernels/clean.hpp"
#include "kernels/cuda/octet.cuh"
#include "kernels/probing.hpp"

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
        const Rows in = job.in.from(std::int64_t{tile} * tile_samples).group(channel);
        Octet sums{};
        Octet live{};
#pragma unroll 8
        for (int r = 0, rows = job.layout.rows_in(channel); r < rows; ++r) {
            Octet counts{};
            add(counts, load(in.row(r) + in.origin));
            HD_UNROLL
            for (int i = 0; i < tile_samples; ++i) sums[i] += counts[i], live[i] += counts[i] != 0 ? 1 : 0;
        }
        HD_UNROLL
        for (int i = 0; i < tile_samples; ++i) {
            if (tile * tile_samples + i >= job.come) sums[i] = live[i] = 0;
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

struct FinishTables : OverStretch<FinishTables> {
    static constexpr int rows(const Cleaning& job) { return job.layout.channels(); }
    static __device__ __forceinline__ void item(const Cleaning& job, int channel, int tile) {
        finish_tables(job, job.tables.group(channel), channel, tile);
    }
};

/// A block takes a run of probes in 32 coarse channels. Neighbouring threads read neighbouring tiles, and then write
/// neighbouring channels.
struct Probe : Blocks<Probing::run * warp_size, 3> {
    struct Job : Probing {
        Probing::Value* values;
    };
    static constexpr int across(const Probing& job) { return divide_up(job.layout.channels(), int{warp_size}); }
    static int blocks(const Probing& job) { return across(job) * divide_up(job.count, int{Probing::run}); }

    static __device__ __forceinline__ Probing::Value measure(const Job& job, int probe, int channel) {
        const Rows in = job.in.from(Probing::start(job.first + probe, job.spacing)).group(channel);
        Probing::Sums early;
        Probing::Sums late;
#pragma unroll 4
        for (int r = 0, rows = job.layout.rows_in(channel); r < rows; ++r) {
            early.add(&in.at(r, 0));
            late.add(&in.at(r, tile_samples));
        }
        return job.value(early, late);
    }

    static __device__ __forceinline__ void run(const Job& job, int block) {
        auto& made = in_shared<std::array<std::array<Probing::Value, warp_size + 1>, Probing::run>>();
        const int first_probe = block / across(job) * Probing::run;
        const int first_channel = block % across(job) * warp_size;
        const auto exists = [&](int probe, int channel) {
            return first_probe + probe < job.count && first_channel + channel < job.layout.channels();
        };
        const auto own = static_cast<int>(threadIdx.x);
        if (const int probe = own % Probing::run, channel = own / Probing::run; exists(probe, channel))
            made[probe][channel] = measure(job, first_probe + probe, first_channel + channel);
        __syncthreads();
        if (const int probe = own / warp_size, channel = own % warp_size; exists(probe, channel)) {
            const std::int64_t number = job.out + first_probe + probe;
            job.values[number * job.layout.channels() + first_channel + channel] = made[probe][channel];
        }
    }
};

}  // namespace hd::kernels::gpu
