#include <unistd.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <fstream>
#include <semaphore>

#include "pipeline/live/triggers/delivery_queue.hpp"

namespace hd {
namespace {

struct Gate {
    std::counting_semaphore<> entered{0}, open{0};
    std::string received;
};

/// Holds each message until the gate is opened, and then takes it unless it is "bad".
class HeldLink final : public Link {
public:
    explicit HeldLink(std::shared_ptr<Gate> gate) : gate_(std::move(gate)) {}

    void deliver(std::string_view body, Deadline /*deadline*/) override {
        gate_->entered.release();
        gate_->open.acquire();
        if (body == "bad") throw OutputError("No");
        gate_->received += body;
    }

private:
    std::shared_ptr<Gate> gate_;
};

struct Held {
    explicit Held(double expiry_s)
        : queue("held", std::make_unique<HeldLink>(gate), 4, expiry_s,
                [this](const Message& message, const std::string& /*reason*/) { lost += message.body; }) {}

    void post(const std::string& body) { queue.post({body, {body}}); }

    std::shared_ptr<Gate> gate = std::make_shared<Gate>();
    std::string lost;
    DeliveryQueue queue;
};

}  // namespace

TEST_CASE("While a receiver hangs, the newest messages wait and the others are given up") {
    Held held(1e5);
    held.post("0");
    held.gate->entered.acquire();
    for (int i = 1; i <= 9; ++i) held.post(std::to_string(i));
    held.queue.post({"without triggers", {}});
    CHECK(held.lost == "12345");
    CHECK(held.queue.counts().failing);
    held.gate->open.release(5);
    held.queue.end(after(600));
    CHECK(held.gate->received == "06789");
    CHECK(held.queue.counts().delivered == 5);
    CHECK(held.queue.counts().undelivered == 5);
}

TEST_CASE("A receiver that hangs for ever is left behind") {
    Held held(1e5);
    held.post("0");
    held.gate->entered.acquire();
    held.post("1");
    held.queue.end(after(0.01));
    CHECK(held.lost == "01");
}

TEST_CASE("A message that keeps failing expires, and the next goes on") {
    Held held(0);
    held.gate->open.release(2);
    held.post("bad");
    while (held.queue.counts().undelivered == 0) std::this_thread::yield();
    held.post("good");
    held.queue.end(after(600));
    CHECK(held.lost == "bad");
    CHECK(held.gate->received == "good");
}

TEST_CASE("Many beams send at once, and every trigger is counted and written whole") {
    const auto folder = std::filesystem::temp_directory_path() / ("hodr-triggers-" + std::to_string(::getpid()));
    TriggerOptions options;
    options.receivers = {folder / "t.jsonl"};
    options.undelivered = folder / "undelivered.jsonl";
    options.rules = {.snr_min = 10, .per_minute = 100};
    options.flush_s = 600;
    Dispatcher dispatcher(options);
    std::atomic<int> passed = 0;
    const auto search = [&] {
        Dispatcher::Beam beam(dispatcher, {});
        Candidate candidate;
        for (int i = 0; i < 300; ++i) {
            candidate.snr = static_cast<float>(i % 2 == 0 ? 9 : 11 + i);
            passed += beam.send(candidate) ? 1 : 0;
        }
    };
    {
        std::vector<std::jthread> beams(8);
        for (std::jthread& beam : beams) beam = std::jthread(search);
    }
    dispatcher.finish();
    const TriggerCounts counts = dispatcher.counts();
    CHECK(passed == 800);
    CHECK(counts.filtered == 1200);
    CHECK(counts.limited == 400);
    CHECK(counts.receivers.at(0).delivered == 800);
    std::ifstream file(folder / "t.jsonl");
    int whole = 0;
    for (std::string line; std::getline(file, line);)
        whole += line.starts_with("{\"mjd\"") && line.ends_with('}') ? 1 : 0;
    CHECK(whole == 800);
    std::filesystem::remove_all(folder);
}

}  // namespace hd
