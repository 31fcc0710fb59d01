# Teaches a 135M model to answer questions by querying a database. First run make_data.py.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../../runs/sql
data: train.jsonl
eval: {data: test.jsonl}
env:
  name: sql
  max_turns: 2 # a query, then the answer
  options:
    database: shop.db
    max_rows: 3
    # This model's template drops the description of tools, so the prompt shows the tool in use.
    prompt:
      - {role: system, content: "Answer with the sql tool.\n{{ schema }}"}
      - {role: user, content: "What is the highest stock in the city Quito?"}
      - role: assistant
        content: >-
          <tool_call>{"name": "sql", "arguments": {"query":
          "SELECT MAX(stock) FROM products WHERE city = 'Quito'"}}</tool_call>
      - {role: tool, content: "1208"}
      - {role: assistant, content: "1208"}
      - {role: user, content: "What is the total weight of the brand Redhill?"}
      - role: assistant
        content: >-
          <tool_call>{"name": "sql", "arguments": {"query":
          "SELECT SUM(weight) FROM products WHERE brand = 'Redhill'"}}</tool_call>
      - {role: tool, content: "25390"}
      - {role: assistant, content: "25390"}
      - {role: user, content: "What is the price of the teal tin jar?"}
      - role: assistant
        content: >-
          <tool_call>{"name": "sql", "arguments": {"query":
          "SELECT price FROM products WHERE name = 'teal tin jar'"}}</tool_call>
      - {role: tool, content: "417"}
      - {role: assistant, content: "417"}
      - {role: user, content: "{{ question }}"}
rollout:
  max_tokens: 56
  max_length: 480
  temperature: 0.7 # at 1.0 this small a model seldom writes a valid call
learn:
  steps: 30
  minutes: 15 # for slower machines
  lr: 4.0e-4
  schedule: cosine # at a constant rate, a model that has learnt the task can lose it again
