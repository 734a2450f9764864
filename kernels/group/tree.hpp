#pragma once

// A tree of bounding boxes, and the searches that labelling and DBSCAN make in it.
//
// Items are sorted along a space-filling curve, and a node is a run of items whose codes share a prefix. The tree is
// built from the leaves up in one pass: of the two threads that reach a node, the second goes on. A Space gives
//
//     Item, Box          Box has operator| for the union
//     code(item)         its place on the curve. This affects only speed
//     box(item)
//
// and, to be searched,
//
//     probe(item)          the item as a search carries it
//     touches(probe, item) the relation, which is symmetric
//     few_neighbours       up to this many are faster to visit than to search in rounds
//     reaches(probe, box)  false only if nothing in the box touches the probe

#include <utility>

#include "kernels/group/parallel.hpp"

namespace hd::group {

/// Items are named by their place in the sorted order. Node i divides items i and i + 1.
template <class Space>
struct TreeView {
    using Item = typename Space::Item;

    struct alignas(16) Node {
        typename Space::Box box;
        Index first, last;
        Index left, right;  ///< a node, or ~item
    };

    /// Each level fixes one more bit of the code or, among equal codes, of the place.
    static constexpr int max_depth = 64 + 32;
    /// A node of no more items than this is searched item by item.
    static constexpr Index bucket = 8;

    Space space;
    Index count;
    Item* items;
    Index* source;  ///< [item] its index in the input
    Node* nodes;
    Index* parents;  ///< [node], then [count + item]; -1 above the root
    Index* starts;   ///< [item] a node or ~item that holds all its neighbours; see find_start
    Index* root;

    /// Joins `item`'s branch to its siblings for as long as they are ready. `ends` starts as -1.
    HD_BOTH void climb(Index item, const Key* codes, Index* ends) const {
        const auto apart = [&](Index i) {
            return std::pair{codes[i] ^ codes[i + 1], static_cast<unsigned>(i) ^ static_cast<unsigned>(i + 1)};
        };
        auto box = space.box(items[item]);
        Index first = item;
        Index last = item;
        Index self = ~item;
        while (first > 0 || last < count - 1) {
            const bool is_left = first == 0 || (last < count - 1 && apart(last) < apart(first - 1));
            const Index parent = is_left ? last : first - 1;
            Node& node = nodes[parent];
            (is_left ? node.left : node.right) = self;
            parents[self < 0 ? count + ~self : self] = parent;
            const Index end = atomic(ends[parent]).exchange(is_left ? first : last, acquire_release);
            if (end < 0) return;
            (is_left ? last : first) = end;
            const Index sibling = is_left ? node.right : node.left;
            box = box | (sibling < 0 ? space.box(items[~sibling]) : nodes[sibling].box);
            node.box = box;
            node.first = first;
            node.last = last;
            self = parent;
        }
        parents[self < 0 ? count : self] = -1;
        *root = self;
    }

    /// Goes down for as long as only one child is in reach, which spares every later search that way.
    HD_BOTH void find_start(Index item) const {
        const auto probe = space.probe(items[item]);
        Index at = *root;
        while (at >= 0) {
            const Node& node = nodes[at];
            const Index other = item <= at ? node.right : node.left;
            if (other < 0 ? space.touches(probe, items[~other]) : space.reaches(probe, nodes[other].box)) break;
            at = item <= at ? node.left : node.right;
        }
        starts[item] = at;
    }

    /// Calls visit(j) for the items j below `start`, until it returns false. Skips a node unless enter(node).
    template <class Enter, class LeftFirst, class Visit>
    HD_BOTH void search(Index start, Enter enter, LeftFirst left_first, Visit visit) const {
        Index stack[max_depth];  // NOLINT(*-avoid-c-arrays): left unset
        stack[0] = start;
        // Two plain loops in turn keep the threads of a GPU's warp at the same instruction.
        for (int depth = 1; depth > 0;) {
            Range<Index> run{0, -1};
            while (depth > 0 && run.high < 0) {
                const Index at = stack[--depth];
                if (at < 0) {
                    run = {~at, ~at};
                } else if (enter(at)) {
                    const Node& node = nodes[at];
                    if (node.last - node.first < bucket) {
                        run = {node.first, node.last};
                    } else {
                        const bool left = left_first(at);
                        stack[depth++] = left ? node.right : node.left;
                        stack[depth++] = left ? node.left : node.right;
                    }
                }
            }
            for (Index j = run.low; j <= run.high; ++j) {
                if (!visit(j)) return;
            }
        }
    }
};

/// Gives every item a key, and finds the least key among an item's neighbours. Each node knows the least key below
/// it, so a crowd is passed over as soon as one good neighbour is known: a clump does not cost its square.
template <class Space>
struct Keys {
    TreeView<Space> tree;
    Key* of_item;
    Key* of_node;

    /// An item's key may only fall.
    HD_BOTH void set(Index item, Key key) const {
        of_item[item] = key;
        Index at = tree.parents[tree.count + item];
        while (at >= 0 && lower(of_node[at], key)) at = tree.parents[at];
    }

    /// Its own key counts too. Needs the item's start.
    [[nodiscard]] HD_BOTH Key least_near(Index i) const {
        const auto probe = tree.space.probe(tree.items[i]);
        const auto key = [&](Index child) { return child < 0 ? of_item[~child] : of_node[child]; };
        Key found = of_item[i];
        tree.search(
            tree.starts[i],
            [&](Index node) { return of_node[node] < found && tree.space.reaches(probe, tree.nodes[node].box); },
            [&](Index node) { return key(tree.nodes[node].left) <= key(tree.nodes[node].right); },
            [&](Index j) {
                if (of_item[j] < found && tree.space.touches(probe, tree.items[j])) found = of_item[j];
                return true;
            });
        return found;
    }
};

/// Unites item i with each of its neighbours that has a key. False if it gave up because they are many.
template <class Space>
HD_BOTH bool unite_few(const Keys<Space>& keys, Index* links, Index i) {
    const TreeView<Space>& tree = keys.tree;
    const auto probe = tree.space.probe(tree.items[i]);
    int left = Space::few_neighbours;
    if (left == 0) return false;
    tree.search(
        tree.starts[i], [&](Index node) { return tree.space.reaches(probe, tree.nodes[node].box); },
        [&](Index node) { return i <= node; },
        [&](Index j) {
            if (!tree.space.touches(probe, tree.items[j])) return true;
            if (keys.of_item[j] != no_key) unite(links, i, j);
            return --left > 0;
        });
    return left > 0;
}

/// Owns the memory of a TreeView and its Keys, which start as no_key.
template <class Executor, class Space>
struct Tree {
    Array<Executor, typename Space::Item> items;
    Array<Executor, typename TreeView<Space>::Node> nodes;
    Array<Executor, Index> indices;
    Array<Executor, Key> key_store;
    Keys<Space> keys;
};

/// input(i) gives item i of `count`, which is at least 1.
template <class Executor, class Space, class Input>
Tree<Executor, Space> build_tree(Executor& exec, Space space, Index count, Input input) {
    const auto n = static_cast<std::size_t>(count);
    Tree<Executor, Space> owner{exec.template array<typename Space::Item>(n),
                                exec.template array<typename TreeView<Space>::Node>(n),
                                exec.template array<Index>(4 * n + 1),
                                exec.template array<Key>(2 * n),
                                {}};
    Index* indices = owner.indices.get();
    const TreeView<Space> tree{space,       count,           owner.items.get(), indices, owner.nodes.get(),
                               indices + n, indices + 3 * n, indices + 4 * n};
    const Keys<Space> keys = owner.keys = {tree, owner.key_store.get(), owner.key_store.get() + n};

    const auto code_store = exec.template array<Key>(n);
    const auto end_store = exec.template array<Index>(n);
    Key* codes = code_store.get();
    Index* ends = end_store.get();
    exec.each(count, [=] HD_LAMBDA(Index i) {
        codes[i] = space.code(input(i));
        tree.source[i] = i;
        ends[i] = -1;
        keys.of_item[i] = keys.of_node[i] = no_key;
    });
    exec.sort(codes, tree.source, count);
    exec.each(count, [=] HD_LAMBDA(Index i) { tree.items[i] = input(tree.source[i]); });
    exec.each(count, [=] HD_LAMBDA(Index i) { tree.climb(i, codes, ends); });
    return owner;
}

/// Finds every item's start, and the connected components of the items i for which joins(i). The key of each of those
/// becomes the lowest index in the input that its component has.
///
/// Until then a component is named by its first place on the curve. Items with few neighbours are united with
/// them all at once. The crowded rest goes in rounds, in which each component links to the lowest one that it touches.
/// One that neither links nor is linked to must link in the next round, so their number halves every second round.
template <class Executor, class Space, class Joins>
void connect(Executor& exec, Keys<Space> keys, Joins joins) {
    constexpr Key unnamed = Key{1} << 32U;  // lets a key fall to its final value
    const Index count = keys.tree.count;
    const auto store = exec.template array<Index>(2 * static_cast<std::size_t>(count) + 1);
    Index* links = store.get();
    Index* names = links + count;
    Index* last_change = names + count;
    exec.each(count, [=] HD_LAMBDA(Index i) {
        keys.tree.find_start(i);
        links[i] = i;
        names[i] = count;
        if (i == 0) *last_change = -1;
    });
    exec.each(count, [=] HD_LAMBDA(Index i) {
        if (joins(i)) keys.set(i, unnamed | static_cast<Key>(i));
    });
    const auto crowded_store = exec.template array<bool>(count);
    bool* crowded = crowded_store.get();
    exec.each(count, [=] HD_LAMBDA(Index i) { crowded[i] = keys.of_item[i] != no_key && !unite_few(keys, links, i); });
    for (Index round = 0;; ++round) {
        exec.each(count, [=] HD_LAMBDA(Index i) {
            const Key own = keys.of_item[i];
            if (own == no_key) return;
            const Key root = unnamed | static_cast<Key>(trace(links, static_cast<Index>(own)));
            if (root != own) keys.set(i, root);
        });
        exec.each(count, [=] HD_LAMBDA(Index i) {
            if (!crowded[i]) return;
            const Key own = keys.of_item[i];
            const Key lowest = keys.least_near(i);
            if (lowest == own) return;
            lower(links[own - unnamed], static_cast<Index>(lowest));
            if (peek(*last_change) != round) poke(*last_change, round);
        });
        if (fetch(exec, last_change, 1).front() != round) break;
    }
    exec.each(count, [=] HD_LAMBDA(Index i) {
        if (keys.of_item[i] != no_key) lower(names[keys.of_item[i] - unnamed], keys.tree.source[i]);
    });
    exec.each(count, [=] HD_LAMBDA(Index i) {
        if (keys.of_item[i] != no_key) keys.set(i, names[keys.of_item[i] - unnamed]);
    });
}

}  // namespace hd::group
