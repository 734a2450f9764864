#pragma once

// PSRDADA is loaded when a ring is first named, so that one build serves machines with and without it, and none
// carries it. These are the parts of its binary interface that a reader needs, as they have been since 2018.

#include <array>
#include <cstdint>
#include <string_view>

namespace hd::stream::psrdada {

/// Places in the set of semaphores for connections, and in each reader's set for data.
inline constexpr int writer_semaphore = 0, reader_semaphore = 1, full_semaphore = 2;

/// What all of a ring's processes share: the library's ipcsync_t.
struct Shared {
    std::array<std::int32_t, 9> semaphore_keys;
    std::uint64_t blocks, block_bytes;
    std::uint64_t next_written, written;
    int writer_state;
    std::uint64_t writer_transfer;
    std::array<std::uint64_t, 8> taken;  ///< by each reader, as are the next two
    std::array<int, 8> reader_states;
    std::array<std::uint64_t, 8> reader_transfers;
    unsigned readers;
    std::array<std::uint64_t, 33> transfer_limits;
    int gpu;  ///< that holds the blocks; -1 for none
};

/// One process's view of a ring: the library's ipcbuf_t.
struct Connection {
    int state = 0;
    int shared_id = -1;
    int connection_semaphores = -1;
    int* data_semaphores = nullptr;  ///< for each reader
    int* block_ids = nullptr;
    Shared* shared = nullptr;
    char** blocks = nullptr;
    void** mappings = nullptr;
    void* after_shared = nullptr;
    std::array<std::uint64_t, 4> bookkeeping{};
    int reader = -1;
    std::array<std::uint64_t, 32> spare{};  ///< for what a later version may add
};

/// The functions whose names these are after "ipcbuf_".
struct Library {
    int (*connect)(Connection*, int key);
    int (*disconnect)(Connection*);
    int (*lock_read)(Connection*);
    int (*unlock_read)(Connection*);
    char (*is_reader)(Connection*);
    int (*sod)(Connection*);
    int (*eod)(Connection*);
    std::int64_t (*tell_read)(Connection*);
    char* (*get_next_read)(Connection*, std::uint64_t* bytes);
    int (*mark_cleared)(Connection*);
};

/// Throws InputError, which begins with `name` and says how to install it.
const Library& library(std::string_view name);

}  // namespace hd::stream::psrdada
