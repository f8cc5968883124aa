# A small shop. See what it would change, then make it so:
#
#   thebus apply examples/shop.yaml --dry-run
#   thebus apply examples/shop.yaml

topics:
  - name: orders.placed
    retentionDays: 7
    schema:
      type: object
      required: [orderId, delivery]
      properties:
        orderId: {type: integer}
        delivery: {enum: [courier, post, pickup]}

  - name: orders.shipped

subscriptions:
  # The warehouse packs only what the customer will not collect.
  - name: warehouse
    topic: orders.placed
    leaseSeconds: 120
    filter:
      payload.delivery: [courier, post]

kinds:
  - name: OrderShipped
    title: Заказ в пути
    channels: [InApp, Email]
    schema:
      type: object
      required: [orderId]
      properties:
        orderId: {type: integer}
        note: {type: string}

    # Liquid, by locale and channel. A locale with no template gets the default one, ru.
    templates:
      ru:
        InApp:
          subject: Заказ №{{ payload.orderId }} в пути
          body: Мы передали посылку в доставку.{% if payload.note %} {{ payload.note }}{% endif %}
          url: /orders/{{ payload.orderId }}
        Email:
          subject: Ваш заказ №{{ payload.orderId }} в пути
          body: |
            Добрый день{% if recipient.name %}, {{ recipient.name }}{% endif %}!

            Мы передали заказ №{{ payload.orderId }} в доставку.
            {{ payload.note }}
          html: |
            <p>Добрый день{% if recipient.name %}, {{ recipient.name }}{% endif %}!</p>
            <p>Мы передали заказ <strong>№{{ payload.orderId }}</strong> в доставку.</p>
            {% if payload.note %}<p>{{ payload.note }}</p>{% endif %}
      en:
        InApp:
          subject: Order {{ payload.orderId }} is on its way
          body: Your parcel has left our warehouse.{% if payload.note %} {{ payload.note }}{% endif %}
          url: /orders/{{ payload.orderId }}
        Email:
          subject: Your order {{ payload.orderId }} is on its way
          body: |
            Hello{% if recipient.name %} {{ recipient.name }}{% endif %},

            Order {{ payload.orderId }} has left our warehouse.
            {{ payload.note }}
          html: |
            <p>Hello{% if recipient.name %} {{ recipient.name }}{% endif %},</p>
            <p>Order <strong>{{ payload.orderId }}</strong> has left our warehouse.</p>
            {% if payload.note %}<p>{{ payload.note }}</p>{% endif %}
