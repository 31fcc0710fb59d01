#include "env/calculator_problems.h"

#include "base/random.h"

#include <inttypes.h>

// In a wording, %a and %b are the numbers, %n a name, %i things, %p a place and %c containers.
static const char *const add_train[] = {
    "What is %a plus %b?",
    "Add %a and %b.",
    "Find the sum of %a and %b.",
    "%n has %a %i and gets %b more. How many does %n have now?",
    "A %p had %a %i and received %b more. How many are there in total?",
    "%n collected %a %i in May and %b in June. How many is that altogether?",
    "There are %a red %i and %b blue %i. How many %i are there in all?",
    "%n owns %a %i and buys another %b. What is the new total?",
    "One %p holds %a %i and a second holds %b. How many do they hold together?",
    "Increase %a by %b.",
    "%n scored %a points and then gained %b extra points. What is the score now?",
    "A %p sold %a %i on Monday and %b on Tuesday. How many were sold on both days combined?",
    "If %a is added to %b, what do you get?",
    "A town of %a people welcomes %b more people. How many live there now?",
    "%n made %a %i, and a friend made %b. Together, how many did they make?",
    "The count was %a, and then it went up by %b. What is it now?",
};

static const char *const add_eval[] = {
    "Work out the total when %a and %b are added together.",
    "%n counted %a %i, then found %b more. How many were there altogether?",
    "A truck brings %b more %i to a %p that stores %a. What is the total now?",
    "Last year %n saved %a dollars, and this year another %b. How much was saved in all?",
    "Tell me the value of %a plus %b.",
};

static const char *const subtract_train[] = {
    "What is %a minus %b?",
    "From %a, subtract %b.",
    "Find the difference between %a and %b.",
    "%n has %a %i and gives away %b. How many are left?",
    "A %p had %a %i and sold %b. How many remain?",
    "%n had %a %i but lost %b of them. How many does %n still have?",
    "There were %a %i, and %b were removed. How many are left over?",
    "%n has %a dollars and spends %b. How much money is left?",
    "Of %a %i, %b are broken. How many are not broken?",
    "Decrease %a by %b.",
    "A tank holds %a liters, and %b leak out. How many liters are remaining?",
    "A %p stocked %a %i. Customers took %b. How many are still there?",
    "If you start with %a and take away %b, what do you get?",
    "A town of %a people sees %b people leave. How many stay?",
    "%n needs %a %i and has used up %b so far. How many remain to be used?",
    "The count was %a, and then it went down by %b. What is it now?",
};

static const char *const subtract_eval[] = {
    "Work out what remains when %a is reduced by %b.",
    "%n counted %a %i, then threw away %b. How many were left?",
    "A %p stores %a %i, and a truck takes %b away. How many remain in the %p?",
    "After saving %a dollars, %n paid a bill of %b. How much does %n have left?",
    "Tell me the value of %a minus %b.",
};

static const char *const multiply_train[] = {
    "What is %a times %b?",
    "Multiply %a by %b.",
    "Find the product of %a and %b.",
    "%n has %a %c with %b %i in each. How many %i are there?",
    "A %p makes %a %i every day. How many does it make in %b days?",
    "%n buys %a %i at %b dollars each. What is the total cost?",
    "There are %a rows of %b %i. How many %i are there in all?",
    "Each of %a %c holds %b %i. How many %i is that altogether?",
    "A field is %a meters long and %b meters wide. What is its area?",
    "%n earns %a dollars per month. How much is that over %b months?",
    "A machine packs %a %i per hour and runs for %b hours. How many does it pack?",
    "If %a is multiplied by %b, what do you get?",
    "%a people each bring %b %i. How many %i do they bring?",
    "%n has %a %i, and a %p has %b times as many. How many does the %p have?",
    "One ticket costs %a dollars. What do %b tickets cost?",
    "A %p orders %a %c of %b %i each. How many %i arrive?",
};

static const char *const multiply_eval[] = {
    "Work out the result of multiplying %a and %b.",
    "%n filled %a %c, putting %b %i in each one. How many %i did that take?",
    "A truck carries %a %i on every trip and makes %b trips. How many does it carry?",
    "%n saves %a dollars each year for %b years. How much is saved?",
    "Tell me the value of %a times %b.",
};

static const char *const divide_train[] = {
    "What is %a divided by %b?",
    "Divide %a by %b.",
    "Find the quotient of %a and %b.",
    "%n shares %a %i equally among %b friends. How many does each get?",
    "A %p packs %a %i evenly into %b %c. How many go in each?",
    "%n paid %a dollars for %b %i. What is the price of one?",
    "%a %i are split into %b equal groups. How many are in each group?",
    "%n puts %a %i into %c of %b. How many %c are needed?",
    "A rope of %a meters is cut into %b equal pieces. How long is each piece?",
    "A %p made %a %i in %b days. How many is that per day?",
    "A prize of %a dollars is divided between %b winners. How much does each receive?",
    "If %a is split into %b equal parts, how big is one part?",
    "%a %i are distributed evenly to %b people. How many does each person get?",
    "A car went %a miles in %b hours. What was its average speed?",
    "%n arranges %a %i in %b equal rows. How many are in a row?",
    "A bill of %a dollars is shared by %b families. What does each family pay?",
};

static const char *const divide_eval[] = {
    "Work out the result of dividing %a by %b.",
    "%n counted %a %i and split them equally between %b %c. How many went into each?",
    "A %p sends %a %i on %b trucks, shared evenly. How many are on each truck?",
    "%n saved %a dollars over %b weeks. How much was that per week on average?",
    "Tell me the value of %a divided by %b.",
};

typedef struct {
    const char *const *items;
    size_t count;
} word_list;

#define LIST(array)                                                                                \
    { array, HR_COUNT(array) }

static const struct {
    char symbol;
    word_list wordings[2]; // by hr_split
} operations[] = {
    {'+', {LIST(add_train), LIST(add_eval)}},
    {'-', {LIST(subtract_train), LIST(subtract_eval)}},
    {'*', {LIST(multiply_train), LIST(multiply_eval)}},
    {'/', {LIST(divide_train), LIST(divide_eval)}},
};

static const char *const names[] = {"Ana", "Ben", "Chen", "Dina", "Eli", "Maya", "Omar", "Sara"};
static const char *const things[] = {"apples", "books", "coins", "stamps",
                                     "nails",  "cards", "eggs"};
static const char *const places[] = {"shop", "farm", "factory", "school", "warehouse"};
static const char *const containers[] = {"boxes", "bags", "crates", "baskets"};

static const char *pick(hr_random *random, word_list list) {
    return list.items[hr_random_between(random, 0, (int64_t)list.count - 1)];
}

hr_problem hr_problem_make(uint32_t seed, hr_split split, hr_buf *text) {
    hr_random random = {hr_random_key(seed, split)};
    size_t kind = (size_t)hr_random_between(&random, 0, HR_COUNT(operations) - 1);
    hr_problem problem = {.operation = operations[kind].symbol};
    problem.right = hr_random_between(&random, 102, 499);
    problem.left = hr_random_between(&random, 51000, 99999);
    if (problem.operation == '/')
        problem.left -= problem.left % problem.right;
    problem.answer = problem.operation == '+'   ? problem.left + problem.right
                     : problem.operation == '-' ? problem.left - problem.right
                     : problem.operation == '*' ? problem.left * problem.right
                                                : problem.left / problem.right;
    const char *name = pick(&random, (word_list)LIST(names));
    const char *thing = pick(&random, (word_list)LIST(things));
    const char *place = pick(&random, (word_list)LIST(places));
    const char *container = pick(&random, (word_list)LIST(containers));
    for (const char *c = pick(&random, operations[kind].wordings[split]); *c; c++) {
        if (*c != '%')
            hr_buf_putc(text, *c);
        else if (*++c == 'a' || *c == 'b')
            hr_buf_printf(text, "%" PRId64, *c == 'a' ? problem.left : problem.right);
        else
            hr_buf_puts(text, *c == 'n' ? name : *c == 'i' ? thing : *c == 'p' ? place : container);
    }
    return problem;
}
